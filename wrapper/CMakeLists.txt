sfit_library(sfit_wrapper)
target_link_libraries(sfit_wrapper PUBLIC sfit_common)

set(managers_file ${PROJECT_SOURCE_DIR}/share/managers.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${managers_file})
file(READ ${managers_file} managers)
file(CONFIGURE OUTPUT managers.toml.inc CONTENT "R\"toml(@managers@)toml\"\n" @ONLY)
target_include_directories(sfit_wrapper PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(sfit-sbatch main.cpp)
target_link_libraries(sfit-sbatch PRIVATE sfit_wrapper)
# Loading shared libraries would be much of what the wrapper costs.
include(CheckLinkerFlag)
check_linker_flag(CXX -static CAN_LINK_STATICALLY)
if(CAN_LINK_STATICALLY AND ZLIB_LIBRARY MATCHES "[.]a$" AND NOT sanitizers)
  target_link_options(sfit-sbatch PRIVATE -static)
endif()
install(TARGETS sfit-sbatch DESTINATION bin)
