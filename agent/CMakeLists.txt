sfit_library(sfit_agent EXCEPT build_model.cpp ALONE targets/http.cpp targets/s3.cpp)
target_link_libraries(sfit_agent PUBLIC sfit_wrapper PRIVATE ${SQLITE_LIBRARY} ${ZLIB_LIBRARY} ${CMAKE_DL_LIBS}
                                 PkgConfig::HTTPLIB OpenSSL::Crypto)

add_executable(sfit main.cpp)
target_compile_definitions(sfit PRIVATE SFIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(sfit PRIVATE sfit_agent)
# Parsing a command line needs no speed, and optimising CLI11 is slow.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS sfit DESTINATION bin)

set(bash_completion ${PROJECT_BINARY_DIR}/share/bash-completion/completions)
set(zsh_completion ${PROJECT_BINARY_DIR}/share/zsh/site-functions)
file(MAKE_DIRECTORY ${bash_completion} ${zsh_completion})
add_custom_command(TARGET sfit POST_BUILD COMMAND sfit completion bash > ${bash_completion}/sfit
                                          COMMAND sfit completion zsh > ${zsh_completion}/_sfit)
install(FILES ${bash_completion}/sfit DESTINATION share/bash-completion/completions)
install(FILES ${zsh_completion}/_sfit DESTINATION share/zsh/site-functions)

if(SFIT_TESTS)
  add_executable(sfit-build-model build_model.cpp)
  target_link_libraries(sfit-build-model PRIVATE sfit_agent)
endif()
