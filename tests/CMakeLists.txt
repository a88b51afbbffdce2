find_package(OpenSSL REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# Most black-box tests wait for a server, so many more of them than processors run at once.
set(KEYCAP_TEST_JOBS 8 CACHE STRING "Black-box tests that run at the same time")

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit_tests ${unit_sources} support/random.c)
target_include_directories(unit_tests PRIVATE .)
target_link_libraries(unit_tests PRIVATE keycap_core PkgConfig::CRITERION)
add_test(NAME unit COMMAND unit_tests)

file(GLOB integration_sources CONFIGURE_DEPENDS
  support/*.c proxy/*.c budget/*.c faults/*.c split/*.c admin/*.c tools/*.c)
add_executable(integration_tests ${integration_sources})
add_dependencies(integration_tests keycap)
target_include_directories(integration_tests PRIVATE .)
target_compile_definitions(integration_tests PRIVATE
  KEYCAP_BINARY="$<TARGET_FILE:keycap>" KEYCAP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(integration_tests PRIVATE
  PkgConfig::CRITERION PkgConfig::JANSSON OpenSSL::SSL Threads::Threads)
add_test(NAME integration COMMAND integration_tests --jobs ${KEYCAP_TEST_JOBS})

add_executable(command_tests commands/table.c support/bytes.c support/process.c support/scenario.c)
target_include_directories(command_tests PRIVATE .)
target_link_libraries(command_tests PRIVATE keycap_core PkgConfig::CRITERION)
add_test(NAME commands COMMAND command_tests)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/clients/CMakeLists.txt)
  add_subdirectory(clients)
endif()
