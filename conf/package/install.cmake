# What `cmake --install` copies. It writes nothing outside the prefix, so never over a configuration.
include(GNUInstallDirs)

set(generated "${PROJECT_BINARY_DIR}/package")
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
# Installing must not build the tests.
set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON)

# Fills in a file's @VARIABLES@, and leaves it as ${generated}/NAME.gz.
function(generate_compressed template name)
  configure_file("${template}" "${generated}/${name}" @ONLY)
  execute_process(COMMAND gzip -9nf "${generated}/${name}")
endfunction()

install(TARGETS keycap)

generate_compressed(docs/keycap.1 keycap.1)
install(FILES "${generated}/keycap.1.gz" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")

# The manual keeps the layout of the source, so that its links work.
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC FILES_MATCHING PATTERN *.md PATTERN *.png)
install(DIRECTORY conf TYPE DOC PATTERN package EXCLUDE)

install(FILES conf/package/sysusers.conf DESTINATION lib/sysusers.d RENAME keycap.conf)
# The unit names the program, and --prefix or CPack may still move that.
install(CODE "
  get_filename_component(bindir \"${CMAKE_INSTALL_BINDIR}\" ABSOLUTE
    BASE_DIR \"\${CMAKE_INSTALL_PREFIX}\")
  configure_file(\"${CMAKE_CURRENT_LIST_DIR}/keycap.service.in\" \"${generated}/keycap.service\" @ONLY)")
install(FILES "${generated}/keycap.service" DESTINATION lib/systemd/system)
