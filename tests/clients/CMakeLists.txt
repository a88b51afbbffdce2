# npm installs into the build folder, and only when package.json has changed.
add_custom_command(OUTPUT node_modules/.package-lock.json
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/package.json .
  COMMAND npm install --no-package-lock --ignore-scripts --no-audit --no-fund
  COMMAND ${CMAKE_COMMAND} -E touch node_modules/.package-lock.json
  DEPENDS package.json)
add_custom_target(node_clients DEPENDS node_modules/.package-lock.json)

file(GLOB support_sources CONFIGURE_DEPENDS ../support/*.c)
add_executable(client_tests clients.c ${support_sources})
add_dependencies(client_tests keycap)
target_include_directories(client_tests PRIVATE ..)
target_compile_definitions(client_tests PRIVATE
  KEYCAP_BINARY="$<TARGET_FILE:keycap>"
  SCRIPTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}"
  NODE_MODULES="${CMAKE_CURRENT_BINARY_DIR}/node_modules")
target_link_libraries(client_tests PRIVATE PkgConfig::CRITERION OpenSSL::SSL Threads::Threads)

# A step of ctest's, so that a plain build needs neither npm nor a network.
add_test(NAME install_node_clients
  COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target node_clients)
add_test(NAME clients COMMAND client_tests --jobs 4)
set_tests_properties(install_node_clients PROPERTIES LABELS clients FIXTURES_SETUP node_clients)
set_tests_properties(clients PROPERTIES LABELS clients FIXTURES_REQUIRED node_clients)
