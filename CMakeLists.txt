cmake_minimum_required(VERSION 3.20)
project(sfit VERSION 0.1.0 LANGUAGES CXX)

option(SFIT_TESTS "Build the tests and the tools for developers" OFF)
option(SFIT_WARNINGS_AS_ERRORS "Fail on any compiler warning in sfit's own code" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The programs find their data at ../share/sfit, in the build folder as in an install.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Libraries are linked statically: the wrapper starts faster, and an install needs only the C library.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 REQUIRED COMPONENTS filesystem)
find_package(Eigen3 3.3 REQUIRED NO_MODULE)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Threads REQUIRED)
find_library(SQLITE_LIBRARY NAMES libsqlite3.a sqlite3 REQUIRED)
find_library(ZLIB_LIBRARY NAMES libz.a z REQUIRED)
foreach(header CLI/CLI.hpp fmt/core.h stb/stb_image.h tiny_dnn/tiny_dnn.h toml++/toml.h)
  string(MAKE_C_IDENTIFIER "INCLUDE_${header}" variable)
  find_path(${variable} ${header} REQUIRED)
  include_directories(SYSTEM ${${variable}})
endforeach()

include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 raises both wrongly from inside std::string and std::optional (its bugs 105329 and 80635).
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()
if(SFIT_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
add_link_options(-static-libstdc++ -static-libgcc -Wl,--gc-sections)

# A library of every source file in the calling folder. Files are compiled in groups, which halves
# a cold build; those that hold a heavy library (ALONE) are compiled by themselves.
function(sfit_library name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "ALONE;EXCEPT")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  list(REMOVE_ITEM sources main.cpp ${_EXCEPT})
  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
  set_source_files_properties(main.cpp ${_ALONE} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

add_subdirectory(policy)
add_subdirectory(common)
add_subdirectory(wrapper)
add_subdirectory(agent)
add_subdirectory(share)
add_subdirectory(man)
if(SFIT_TESTS)
  add_subdirectory(tests)
endif()
