foreach(kind html css js svg)
  string(TOUPPER ${kind} macro)
  embed(server/dashboard/page.c PAGE_${macro}_PATH ${CMAKE_CURRENT_LIST_DIR}/page/page.${kind})
endforeach()

pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
add_executable(rnvcc-cubins server/dashboard/cubins/main.c)
target_link_libraries(rnvcc-cubins ctl PkgConfig::SECCOMP)
# A sanitizer maps terabytes, which no limit on the address space leaves room for.
if(NOT RNVCC_SANITIZE)
  target_compile_definitions(rnvcc-cubins PRIVATE LIMITS_MEMORY)
endif()
install(TARGETS rnvcc-cubins COMPONENT server)
