sfit_library(sfit_common ALONE os/process.cpp config/toml_file.cpp)
target_link_libraries(sfit_common PUBLIC sfit_policy nlohmann_json::nlohmann_json Threads::Threads
                                  PRIVATE Boost::filesystem ${ZLIB_LIBRARY})
