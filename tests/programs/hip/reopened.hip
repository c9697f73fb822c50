// With NAME, a library that launches a kernel of that name. Without, a program that runs each of the
// libraries in its arguments and closes it, so that all get the same addresses.

#include <hip/hip_runtime_api.h>

#include <dlfcn.h>

#ifdef NAME
extern "C" __attribute__((global)) void NAME(int* data) { *data += 1; }

extern "C" void run() {
  for (int i = 1; i <= 500; i++) {
    NAME<<<4, 64>>>(nullptr);
    if (i % 50 == 0) (void)hipDeviceSynchronize();
  }
}
#else
int main(int argc, char** argv) {
  if (hipInit(0)) return 1;
  for (int i = 1; i < argc; i++) {
    void* library = dlopen(argv[i], RTLD_NOW);
    reinterpret_cast<void (*)()>(dlsym(library, "run"))();
    dlclose(library);
  }
}
#endif
