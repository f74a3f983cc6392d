cmake_minimum_required(VERSION 3.20)
project(rnvcc VERSION 0.1.0 DESCRIPTION "A remote CUDA compile service" LANGUAGES C)

option(RNVCC_FARM "Build the server and the worker too" ON)
option(RNVCC_WERROR "Treat warnings as errors" OFF)
option(RNVCC_TESTS "Build the unit tests, which need cmocka" OFF)
set(RNVCC_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
include(GNUInstallDirs)

add_compile_definitions(_GNU_SOURCE RNVCC_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral
  -Wno-missing-field-initializers $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
  $<$<BOOL:${RNVCC_WERROR}>:-Werror>)
include_directories(common)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(NET REQUIRED IMPORTED_TARGET libcurl>=7.77 libzstd libcrypto>=3 jansson)

# Every shared library costs each compile call time at its start, so the wrapper takes its own
# from their archives where the system has them. So does the runner, whose sandbox has only /usr.
foreach(library crypto xxhash inih jansson)
  find_library(FAST_${library} NAMES lib${library}.a ${library} REQUIRED)
endforeach()

# These two are loaded into other people's programs, so they get no sanitizer.
add_library(preload_stub MODULE common/graph/preload_stub.c common/graph/preload_pages.c)
add_library(preload_client MODULE common/observe/preload_client.c common/observe/preload_paths.c
  common/graph/preload_pages.c)
target_compile_options(preload_stub PRIVATE -fno-stack-protector)
target_compile_options(preload_client PRIVATE -fno-delete-null-pointer-checks
  $<$<C_COMPILER_ID:GNU>:-Wno-nonnull-compare>)
target_link_libraries(preload_client PRIVATE ${CMAKE_DL_LIBS})

if(RNVCC_SANITIZE)
  add_compile_options(-g -fsanitize=${RNVCC_SANITIZE} -fno-sanitize-recover=all)
  string(REPLACE "fuzzer-no-link," "" runtimes ${RNVCC_SANITIZE})
  add_link_options(-fsanitize=${runtimes})
endif()
add_compile_options(-fstack-protector-strong)
add_link_options(LINKER:-z,relro LINKER:--as-needed)

# Makes FILE known to SOURCE as the macro NAME for EMBED.
function(embed source name file)
  set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS ${name}="${file}")
  set_property(SOURCE ${source} APPEND PROPERTY OBJECT_DEPENDS ${file})
endfunction()

function(sources_in variable)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB found CONFIGURE_DEPENDS ${ARGN})
  list(FILTER found EXCLUDE REGEX "/(preload_[a-z]+|main)\\.c$")
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

sources_in(sources common/base common/graph common/observe)
add_library(core STATIC ${sources})
add_dependencies(core preload_stub preload_client)
embed(common/graph/workspace.c PRELOAD_STUB_PATH ${PROJECT_BINARY_DIR}/libpreload_stub.so)
embed(common/observe/observe.c PRELOAD_CLIENT_PATH ${PROJECT_BINARY_DIR}/libpreload_client.so)
target_link_libraries(core PUBLIC ${FAST_xxhash} Threads::Threads
  $<IF:$<BOOL:$<TARGET_PROPERTY:STANDS_ALONE>>,${FAST_crypto},crypto>)

sources_in(sources common/net)
add_library(net STATIC ${sources})
target_link_libraries(net PUBLIC core PkgConfig::NET)

find_library(IBERTY iberty REQUIRED)
sources_in(sources common/gpu)
add_library(gpu STATIC ${sources})
target_link_libraries(gpu PUBLIC core ${IBERTY} m)

sources_in(sources client/home client/plan client/wrapper)
add_library(client STATIC ${sources})
target_include_directories(client PUBLIC client)
target_link_libraries(client PUBLIC core ${FAST_inih})

add_executable(rnvcc client/wrapper/main.c)
target_link_libraries(rnvcc client)
set_target_properties(rnvcc PROPERTIES STANDS_ALONE ON)

pkg_check_modules(REPORT REQUIRED IMPORTED_TARGET libelf liblz4)
sources_in(sources client/ctl client/report client/setup client/smoke client/watch)
add_library(ctl STATIC ${sources})
target_link_libraries(ctl PUBLIC client net gpu PkgConfig::REPORT)
embed(client/report/page.c REPORT_PAGE_PATH ${PROJECT_SOURCE_DIR}/client/report/page.html)
add_executable(rnvcc-ctl client/ctl/main.c)
target_link_libraries(rnvcc-ctl ctl)
install(TARGETS rnvcc rnvcc-ctl COMPONENT client)

if(RNVCC_FARM)
  pkg_check_modules(SERVER REQUIRED IMPORTED_TARGET libmicrohttpd gnutls sqlite3 hiredis libssl)
  sources_in(sources server server/compile server/dashboard server/scheduler
    server/shared server/toolkits)
  add_library(server STATIC ${sources})
  target_include_directories(server PUBLIC server)
  target_link_libraries(server PUBLIC net PkgConfig::SERVER)
  add_executable(rnvcc-server server/main.c)
  target_link_libraries(rnvcc-server server)
  install(TARGETS rnvcc-server COMPONENT server)

  include(server/compile/build.cmake)
  include(server/dashboard/build.cmake)
  include(worker/build.cmake)
endif()

include(client/setup/build.cmake)
include(deploy/build.cmake)

if(RNVCC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
