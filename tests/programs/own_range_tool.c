/* A user's own tool for NVTX and for Kokkos. */

#include <stdio.h>

int InitializeInjectionNvtx2(void) { return puts("own NVTX tool") > 0; }

void kokkosp_finalize_library(void) { puts("own Kokkos tool"); }
