sfit_library(sfit_agent EXCEPT build_model.cpp ALONE targets/http.cpp targets/s3.cpp)
target_link_libraries(sfit_agent PUBLIC sfit_wrapper PRIVATE ${SQLITE_LIBRARY} ${ZLIB_LIBRARY} ${CMAKE_DL_LIBS}
                                 PkgConfig::HTTPLIB OpenSSL::Crypto)

add_executable(sfit main.cpp)
target_compile_definitions(sfit PRIVATE SFIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(sfit PRIVATE sfit_agent)
# Parsing a command line needs no speed, and optimising CLI11 is slow.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS sfit DESTINATION bin)

if(SFIT_TESTS)
  add_executable(sfit-build-model build_model.cpp)
  target_link_libraries(sfit-build-model PRIVATE sfit_agent)
endif()
