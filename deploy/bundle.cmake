# CPack runs this on the files that it has staged. The tarball gets bubblewrap and the shared
# libraries, and every package gets the notices of the others' code in it.
cmake_minimum_required(VERSION 3.20)

# It stays the machine's own, since name services and the GPU driver need that one.
set(c_library "^(ld-linux|lib(c|m|dl|rt|pthread|resolv)\\.so)")

# Sets VARIABLE to the Debian package that owns FILE, which dpkg may know without its /usr.
function(package_of variable file)
  file(REAL_PATH ${file} file)
  string(REGEX REPLACE "^/usr" "" short ${file})
  execute_process(COMMAND dpkg-query --search ${file} ${short} OUTPUT_VARIABLE owners ERROR_QUIET)
  if(NOT owners MATCHES "(^|\n)([^ :]+)(:[^ :]+)?: /")
    message(FATAL_ERROR "No Debian package owns ${file}, so its licence is not known.")
  endif()
  set(${variable} ${CMAKE_MATCH_2}${CMAKE_MATCH_3} PARENT_SCOPE)
endfunction()

# add_notices(FOLDER FILE...)
function(add_notices folder)
  foreach(file ${ARGN})
    package_of(package ${file})
    list(APPEND packages ${package})
  endforeach()
  list(REMOVE_DUPLICATES packages)
  file(MAKE_DIRECTORY ${folder})
  foreach(package ${packages})
    string(REGEX REPLACE ":.*" "" name ${package})
    configure_file(/usr/share/doc/${name}/copyright ${folder}/${name}.copyright COPYONLY)
  endforeach()
  execute_process(COMMAND dpkg-query --show
    "--showformat=\${Package}: apt-get source \${source:Package}=\${source:Version}\n" ${packages}
    OUTPUT_FILE ${folder}/SOURCES COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# A file that needs only the C library gets none, since a search path slows each start.
function(set_search_path file path)
  execute_process(COMMAND ${PATCHELF} --print-needed ${file} OUTPUT_VARIABLE needed)
  string(REGEX MATCHALL "[^\n]+" needed "${needed}")
  list(FILTER needed EXCLUDE REGEX ${c_library})
  if(needed)
    execute_process(COMMAND ${PATCHELF} --set-rpath ${path} ${file} COMMAND_ERROR_IS_FATAL ANY)
  endif()
endfunction()

function(fill_tarball root)
  find_program(PATCHELF patchelf REQUIRED)
  set(foreign ${CPACK_RNVCC_ARCHIVES})
  if(EXISTS ${root}/bin/rnvcc-worker)
    find_program(BWRAP bwrap REQUIRED)
    configure_file(${BWRAP} ${root}/bin/rnvcc-bwrap COPYONLY)
    list(APPEND foreign ${BWRAP})
  endif()

  file(GLOB programs ${root}/bin/*)
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES ${c_library})
  foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    configure_file(${library} ${root}/lib/rnvcc/${name} COPYONLY)
    set_search_path(${root}/lib/rnvcc/${name} "$ORIGIN")
  endforeach()
  foreach(program ${programs})
    set_search_path(${program} "$ORIGIN/../lib/rnvcc")
  endforeach()

  add_notices(${root}/share/doc/rnvcc/notices ${foreign} ${libraries})
  file(COPY /usr/share/common-licenses DESTINATION ${root}/share/doc/rnvcc/notices)
endfunction()

if(CPACK_GENERATOR STREQUAL DEB)
  foreach(component ${CPACK_COMPONENTS_ALL})
    add_notices(${CPACK_TEMPORARY_DIRECTORY}/${component}/usr/share/doc/rnvcc-${component}/notices
      ${CPACK_RNVCC_ARCHIVES})
  endforeach()
else()
  fill_tarball(${CPACK_TEMPORARY_DIRECTORY})
endif()
