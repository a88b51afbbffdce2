cmake_minimum_required(VERSION 3.18)
project(keycap VERSION 0.1.0 LANGUAGES C)

set(KEYCAP_SANITIZE "" CACHE STRING "Sanitizers to build with: address (with UBSan) or thread")
option(KEYCAP_FUZZ "Build tests/fuzz/NAME.c as the libFuzzer target fuzz_NAME; needs clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# No NDEBUG: assertions are cheap, and stay on in releases.
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")

add_compile_definitions(_GNU_SOURCE KEYCAP_VERSION="${PROJECT_VERSION}")
add_compile_options(
  -Werror -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes
  -Wold-style-definition -Wformat=2 -Wvla -Wwrite-strings -Wundef -Wpointer-arith -Winit-self)

# Small structs pass through the request path by value. Copying them as vectors stalls the processor,
# and inlining lets them stay in registers.
add_compile_options(-fno-tree-slp-vectorize
  "$<$<C_COMPILER_ID:GNU>:--param=max-inline-insns-auto=100;--param=inline-unit-growth=60>")

if(KEYCAP_FUZZ)
  set(KEYCAP_SANITIZE address)
  set(sanitizer_flags -fsanitize=fuzzer-no-link)
endif()

if(KEYCAP_SANITIZE STREQUAL "address")
  list(APPEND sanitizer_flags -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(KEYCAP_SANITIZE STREQUAL "thread")
  set(sanitizer_flags -fsanitize=thread)
elseif(KEYCAP_SANITIZE)
  message(FATAL_ERROR "KEYCAP_SANITIZE is \"${KEYCAP_SANITIZE}\"; use address or thread")
endif()

if(NOT KEYCAP_SANITIZE)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
endif()

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  libevent_core libevent_extra hiredis yaml-0.1 openssl libxxhash libzstd jansson liblzf)
find_path(UTHASH_INCLUDE_DIR uthash.h REQUIRED)

file(GLOB core_sources CONFIGURE_DEPENDS proxy/*/*.c)
add_library(keycap_core STATIC ${core_sources})
target_include_directories(keycap_core PUBLIC include proxy)
target_include_directories(keycap_core SYSTEM PUBLIC ${UTHASH_INCLUDE_DIR})
target_link_libraries(keycap_core PUBLIC PkgConfig::LIBRARIES Threads::Threads m)

# A sanitizer brings its own malloc. It covers only what links keycap_core, because Criterion cannot
# start under ThreadSanitizer and must still drive a keycap that runs under it.
if(KEYCAP_SANITIZE)
  target_compile_options(keycap_core PUBLIC ${sanitizer_flags} -O1 -fno-omit-frame-pointer)
  target_link_options(keycap_core PUBLIC ${sanitizer_flags})
else()
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(keycap_core PUBLIC PkgConfig::JEMALLOC)
  target_compile_definitions(keycap_core PUBLIC KEYCAP_JEMALLOC)
  # With LTO the linker sees no call to malloc, and would drop the library as unused.
  target_link_options(keycap_core PUBLIC LINKER:--no-as-needed)
endif()

# Reads a file, with each /* include PATH */ in it replaced by the file at that relative path.
function(read_with_includes original result)
  get_filename_component(folder "${original}" DIRECTORY)
  file(READ "${original}" text)
  while(text MATCHES "/\\* include ([^ ]+) \\*/\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${folder}/${CMAKE_MATCH_1}")
    file(READ "${folder}/${CMAKE_MATCH_1}" part)
    string(REPLACE "${CMAKE_MATCH_0}" "${part}" text "${text}")
  endwhile()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

# Each NAME.lua or NAME.html becomes `const char NAME_lua[]` or `NAME_html[]`, ending in a NUL.
file(GLOB embedded_files CONFIGURE_DEPENDS proxy/*/*.lua proxy/*/*/*.lua proxy/*/*.html)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embedded_files})
foreach(original IN LISTS embedded_files)
  get_filename_component(name "${original}" NAME)
  string(MAKE_C_IDENTIFIER "${name}" name)
  read_with_includes("${original}" text)
  string(HEX "${text}" bytes)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  set(embedded "${PROJECT_BINARY_DIR}/embedded/${name}.c")
  file(CONFIGURE OUTPUT "${embedded}" CONTENT "const char ${name}[] = {${bytes}0};\n")
  target_sources(keycap_core PRIVATE "${embedded}")
endforeach()

add_executable(keycap proxy/main.c)
target_link_libraries(keycap PRIVATE keycap_core)
target_link_options(keycap PRIVATE LINKER:-z,relro,-z,now)

include(conf/package/install.cmake)
include(conf/package/debian.cmake)

if(KEYCAP_FUZZ)
  file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
  add_custom_target(fuzzers)
  foreach(source IN LISTS fuzz_sources)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(fuzz_${name} "${source}")
    target_link_libraries(fuzz_${name} PRIVATE keycap_core -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz_${name})
  endforeach()
endif()

# The proxy builds without Criterion; only the tests need it.
pkg_check_modules(CRITERION IMPORTED_TARGET criterion)
if(CRITERION_FOUND AND EXISTS "${PROJECT_SOURCE_DIR}/tests/CMakeLists.txt")
  enable_testing()
  add_subdirectory(tests)
  target_compile_definitions(unit_tests PRIVATE KEYCAP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  add_test(NAME command_line
    COMMAND "${PROJECT_SOURCE_DIR}/tests/command_line.sh" $<TARGET_FILE:keycap> ${PROJECT_VERSION})
endif()
