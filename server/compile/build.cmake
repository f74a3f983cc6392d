embed(server/compile/service.c OPENAPI_PATH ${PROJECT_SOURCE_DIR}/docs/openapi.json)

add_executable(rnvcc-front worker/front/main.c worker/front/relay.c worker/front/round.c)
target_link_libraries(rnvcc-front client)
set_target_properties(rnvcc-front PROPERTIES STANDS_ALONE ON)
install(TARGETS rnvcc-front COMPONENT worker)
