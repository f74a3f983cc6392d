sources_in(sources client/setup/manual)
add_executable(write-manual client/setup/manual/main.c ${sources})
target_link_libraries(write-manual client)
set_target_properties(write-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The man page and completion of PROGRAM. Further arguments are the programs that it runs for --help.
function(manual program component)
  set(share ${PROJECT_BINARY_DIR}/share)
  set(ending ${PROJECT_SOURCE_DIR}/client/setup/manual/${program}.roff)
  set(man ${share}/man/man1/${program}.1)
  set(bash ${share}/bash-completion/completions/${program})
  set(zsh ${share}/zsh/site-functions/_${program})
  add_custom_command(OUTPUT ${man} ${bash} ${zsh}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${share}/man/man1
      ${share}/bash-completion/completions ${share}/zsh/site-functions
    COMMAND write-manual $<TARGET_FILE:${program}> ${ending} ${man} ${bash} ${zsh}
    DEPENDS write-manual ${program} ${ARGN} ${ending} VERBATIM)
  add_custom_target(${program}-manual ALL DEPENDS ${man})
  install(FILES ${man} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT ${component})
  install(FILES ${bash} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
    COMPONENT ${component})
  # Debian's zsh looks in the first under /usr/local, and only in the second under /usr.
  foreach(dir site-functions vendor-completions)
    install(FILES ${zsh} DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${dir} COMPONENT ${component})
  endforeach()
endfunction()

manual(rnvcc client rnvcc-ctl)
if(RNVCC_FARM)
  manual(rnvcc-server server)
  manual(rnvcc-worker worker)
endif()
