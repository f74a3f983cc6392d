apiVersion: v2
name: rnvcc
description: A farm that compiles CUDA and runs kernel tests
type: application
version: 0.1.0
appVersion: 0.1.0
