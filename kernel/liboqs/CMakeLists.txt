# Builds a shared liboqs with only the families that qkdnet offers. build_hook.py runs this.
cmake_minimum_required(VERSION 3.20)
project(qkdnet_liboqs C ASM)

set(BUILD_SHARED_LIBS ON CACHE BOOL "")
set(OQS_BUILD_ONLY_LIB ON CACHE BOOL "")
set(OQS_DIST_BUILD ON CACHE BOOL "")  # picks AVX2 or portable code at run time
set(OQS_USE_OPENSSL OFF CACHE BOOL "")

# OQS_MINIMAL_BUILD is avoided: it drops the AVX2 code when a folder is configured twice.
foreach(family KEM_BIKE KEM_FRODOKEM KEM_NTRUPRIME KEM_CLASSIC_MCELIECE KEM_HQC KEM_KYBER
               SIG_CROSS)
  set(OQS_ENABLE_${family} OFF CACHE BOOL "")
endforeach()

# UOV's compressed-key variants double the build, and the signature experiment uses none of them.
foreach(size Is Ip III V)
  set(OQS_ENABLE_SIG_uov_ov_${size}_pkc OFF CACHE BOOL "")
  set(OQS_ENABLE_SIG_uov_ov_${size}_pkc_skc OFF CACHE BOOL "")
endforeach()

# These are a fifth of the build, and no method uses them.
foreach(variant SIG_falcon_padded_512 SIG_falcon_padded_1024 KEM_ml_kem_512 KEM_ml_kem_1024)
  set(OQS_ENABLE_${variant} OFF CACHE BOOL "")
endforeach()

add_subdirectory(${LIBOQS_SOURCE} liboqs)

# Much of the time goes into reading the processor's headers, so each variant is compiled as one file.
foreach(family sig/sphincs sig/falcon sig/uov sig/mayo sig/ml_dsa sig/dilithium kem/ml_kem)
  get_directory_property(variants DIRECTORY ${LIBOQS_SOURCE}/src/${family} BUILDSYSTEM_TARGETS)
  if(NOT family STREQUAL sig/uov)  # it gains little, and GCC then prints warnings
    set_target_properties(${variants} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  # On x86-64 the portable variants run only where there is no AVX2.
  list(FILTER variants INCLUDE REGEX "_(clean|ref|opt)$")
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    set_property(TARGET ${variants} APPEND PROPERTY COMPILE_OPTIONS -O1)
  endif()
endforeach()
file(GLOB clashing ${LIBOQS_SOURCE}/src/sig/sphincs/*/sha512x4.c)  # with names in sha256x8.c
set_source_files_properties(${clashing} DIRECTORY ${LIBOQS_SOURCE}/src/sig/sphincs
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

target_sources(oqs PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/supports_context.c)
target_include_directories(oqs PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/liboqs/include)
