sfit_library(sfit_wrapper)
target_link_libraries(sfit_wrapper PUBLIC sfit_common)

add_executable(sfit-sbatch main.cpp)
target_link_libraries(sfit-sbatch PRIVATE sfit_wrapper)
target_link_options(sfit-sbatch PRIVATE -static-libstdc++ -static-libgcc)
install(TARGETS sfit-sbatch DESTINATION bin)
