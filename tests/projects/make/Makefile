NVCC ?= nvcc
VPATH = ../src

app: main.cpp scale.o twice.o
	$(NVCC) -arch=sm_80 $^ -o $@

%.o: %.cu
	$(NVCC) -arch=sm_80 -DSEPARABLE -MMD -MP -dc $< -o $@

-include scale.d twice.d
