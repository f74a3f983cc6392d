project('sample', 'cpp', 'cuda')
executable('app', '../src/main.cpp', '../src/scale.cu', cuda_args: ['-arch=sm_80'])
