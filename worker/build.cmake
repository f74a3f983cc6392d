pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp>=2.5)

# It lives inside other people's programs, with no C library and nothing to relocate.
add_executable(loader worker/loader/main.c)
target_compile_options(loader PRIVATE -fPIE -ffreestanding -fno-stack-protector -fno-sanitize=all)
target_link_options(loader PRIVATE -static-pie -nostdlib -fno-sanitize=all)
set_target_properties(loader PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

sources_in(sources worker/warden)
add_executable(rnvcc-warden worker/warden/main.c ${sources})
target_include_directories(rnvcc-warden PRIVATE ${SECCOMP_INCLUDE_DIRS})
target_link_libraries(rnvcc-warden core)
set_target_properties(rnvcc-warden PROPERTIES STANDS_ALONE ON)

sources_in(sources worker)
add_executable(rnvcc-worker worker/main.c worker/warden/calls.c worker/warden/order.c ${sources})
target_link_libraries(rnvcc-worker net gpu PkgConfig::SECCOMP)
add_dependencies(rnvcc-worker loader)
embed(worker/landlock.c LOADER_PROGRAM_PATH ${PROJECT_BINARY_DIR}/loader)
embed(worker/gpus.c SELF_TEST_PATH ${PROJECT_SOURCE_DIR}/kernels/self_test.ptx)

sources_in(sources worker/runner)
add_executable(rnvcc-runner worker/runner/main.c common/net/json.c ${sources})
target_link_libraries(rnvcc-runner gpu ${FAST_jansson} ${CMAKE_DL_LIBS})
set_target_properties(rnvcc-runner PROPERTIES STANDS_ALONE ON)
install(TARGETS rnvcc-worker rnvcc-runner rnvcc-warden COMPONENT worker)
