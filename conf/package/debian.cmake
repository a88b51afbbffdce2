# The Debian package, which `cpack` makes: what install.cmake copies, and the service's configuration.
set(CPACK_PACKAGE_CONTACT "The keycap authors <keycap@example.org>" CACHE STRING
  "The Debian package's maintainer")

string(TIMESTAMP package_date "%a, %d %b %Y %H:%M:%S +0000" UTC)
generate_compressed(conf/package/changelog.in changelog)

set(only_in_package COMPONENT debian EXCLUDE_FROM_ALL)
install(FILES conf/service.yaml DESTINATION /etc/keycap RENAME keycap.yaml ${only_in_package})
install(FILES LICENSE TYPE DOC RENAME copyright ${only_in_package})
install(FILES "${generated}/changelog.gz" TYPE DOC ${only_in_package})

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS
  "${PROJECT_BINARY_DIR};keycap;program;/" "${PROJECT_BINARY_DIR};keycap;debian;/")
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Redis proxy that keeps keys from growing big")
set(CPACK_PACKAGE_DESCRIPTION
"keycap stands between applications and Redis or Valkey. Key prefixes get a
budget, and a write that would pass it is refused, trimmed, split into pieces
or reported. It also finds big keys in a live server or an RDB file.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# procps has the kill that reloads the service.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "procps, systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "redis-tools")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND "${CMAKE_CURRENT_LIST_DIR}/")
include(CPack)
