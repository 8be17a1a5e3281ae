# Defines dyn::dyn for the headers in dyn_include_dir, or sets dyn_NOT_FOUND_MESSAGE.
option(DYN_OPENMP "Run dyn's large kernels on several threads, if the compiler has OpenMP" ON)

if(TARGET dyn::dyn)
  return()
endif()

# No version is asked for, since Eigen 5 turns down a request for 3.4.
if(NOT TARGET Eigen3::Eigen)
  find_package(Eigen3 QUIET NO_MODULE)
endif()
find_path(DYN_BOOST_INCLUDE_DIR boost/hana.hpp HINTS ${Boost_INCLUDE_DIRS} ${BOOST_ROOT} PATH_SUFFIXES include)
if(NOT TARGET Eigen3::Eigen OR (Eigen3_VERSION AND Eigen3_VERSION VERSION_LESS 3.4))
  set(dyn_NOT_FOUND_MESSAGE "dyn needs Eigen 3.4 or later: install it (Debian's libeigen3-dev), or set Eigen3_DIR")
  return()
elseif(NOT DYN_BOOST_INCLUDE_DIR)
  set(dyn_NOT_FOUND_MESSAGE "dyn needs Boost.Hana: install it (Debian's libboost-dev), or set DYN_BOOST_INCLUDE_DIR")
  return()
endif()

# An imported target needs no export set when a user's own library that links it is installed.
add_library(dyn::dyn INTERFACE IMPORTED GLOBAL)
target_include_directories(dyn::dyn INTERFACE "${dyn_include_dir}" "${DYN_BOOST_INCLUDE_DIR}")
target_compile_features(dyn::dyn INTERFACE cxx_std_20)
find_package(Threads REQUIRED)
target_link_libraries(dyn::dyn INTERFACE Eigen3::Eigen Threads::Threads)
if(DYN_OPENMP)
  find_package(OpenMP QUIET COMPONENTS CXX)
  if(TARGET OpenMP::OpenMP_CXX)
    target_link_libraries(dyn::dyn INTERFACE OpenMP::OpenMP_CXX)
  else()
    message(STATUS "dyn: the compiler has no OpenMP, so kernels will run on one thread")
  endif()
endif()
