cmake_minimum_required(VERSION 3.10)
project(sample LANGUAGES CXX)
find_package(CUDA REQUIRED)

set(CUDA_NVCC_FLAGS -lineinfo --ptxas-options=-v --ftz=true --use_fast_math --maxrregcount=64)
set(CUDA_BUILD_CUBIN ON)
cuda_add_library(cubins ../src/twice.cu OPTIONS -arch=sm_80)
set(CUDA_BUILD_CUBIN OFF)
cuda_add_library(scale SHARED ../src/scale.cu
  OPTIONS -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=compute_90)
cuda_compile_ptx(ptx ../src/scale.cu OPTIONS -arch=sm_80)
add_executable(app ../src/main.cpp ${ptx})
target_link_libraries(app scale)
