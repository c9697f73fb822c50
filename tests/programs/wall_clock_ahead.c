/* Preloaded, it puts wavemeter's wall clock 3 s ahead. wavemeter finds the kernel's clock functions
 * by itself, so this gives it its own file as the vDSO. Like one, it must be linked with
 * -z norelro and -z noseparate-code. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* It runs in a copy that is not relocated, so it can call nothing. */
int __vdso_clock_gettime(clockid_t clock, struct timespec *time) {
    long result = SYS_clock_gettime;
    __asm__ volatile("syscall" : "+a"(result) : "D"(clock), "S"(time) : "rcx", "r11", "memory");
    time->tv_sec += clock == CLOCK_REALTIME ? 3 : 0;
    return (int)result;
}

/* rustix insists that it exists. */
int __vdso_getcpu(void) { return -1; }

unsigned long getauxval(unsigned long type) {
    static char here;
    Dl_info self;
    if (type != AT_SYSINFO_EHDR || !dladdr(&here, &self))
        return ((unsigned long (*)(unsigned long))dlsym(RTLD_NEXT, "getauxval"))(type);
    const int file = open(self.dli_fname, O_RDONLY);
    void *copy = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    close(file);
    return (unsigned long)copy;
}
