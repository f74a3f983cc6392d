# What the daemons need beside their programs, and the packages that `cpack` makes.
set(CPACK_COMPONENTS_ALL client)
if(RNVCC_FARM)
  list(APPEND CPACK_COMPONENTS_ALL server worker)
  foreach(daemon server worker)
    install(FILES deploy/systemd/rnvcc-${daemon}.service
      DESTINATION lib/systemd/system COMPONENT ${daemon})
    install(FILES deploy/systemd/rnvcc-${daemon}.sysusers RENAME rnvcc-${daemon}.conf
      DESTINATION lib/sysusers.d COMPONENT ${daemon})
    install(FILES deploy/systemd/${daemon}.env
      DESTINATION ${CMAKE_INSTALL_DATADIR}/rnvcc COMPONENT ${daemon})

    foreach(script postinst prerm postrm)
      set(path ${PROJECT_BINARY_DIR}/debian/${daemon}/${script})
      configure_file(deploy/debian/${script} ${path} @ONLY)
      string(TOUPPER CPACK_DEBIAN_${daemon}_PACKAGE_CONTROL_EXTRA scripts)
      list(APPEND ${scripts} ${path})
    endforeach()
  endforeach()
  install(FILES deploy/apparmor/rnvcc-worker
    DESTINATION ${CMAKE_INSTALL_DATADIR}/rnvcc/apparmor COMPONENT worker)
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The rnvcc project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "remote CUDA compile service")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME rnvcc-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/bundle.cmake)
set(CPACK_RNVCC_ARCHIVES ${FAST_crypto} ${FAST_xxhash} ${FAST_inih} ${FAST_jansson} ${IBERTY})

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(users "systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_CLIENT_PACKAGE_RECOMMENDS "ca-certificates, g++")
set(CPACK_DEBIAN_SERVER_PACKAGE_DEPENDS "${users}, ca-certificates")
# A worker runs the client's programs for compiles that come through the HTTP API.
set(CPACK_DEBIAN_WORKER_PACKAGE_DEPENDS
  "${users}, ca-certificates, bubblewrap, rnvcc-client (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CLIENT_DESCRIPTION "A drop-in nvcc that compiles on a farm, and its commands.")
set(CPACK_DEBIAN_SERVER_DESCRIPTION "The server, which authenticates, caches and schedules.")
set(CPACK_DEBIAN_WORKER_DESCRIPTION "The worker, which runs compilers and GPU jobs in a sandbox.")
include(CPack)
