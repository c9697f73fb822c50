/* Stable Rust cannot define variadic functions. These unpack the optional argument and call
 * hooks.rs, which also gives them their public names. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>

int wavemeter_sim_openat(int folder, const char *path, int flags, mode_t mode);
int wavemeter_sim_ioctl(int fd, unsigned long request, void *argument);

static int open_with(int folder, const char *path, int flags, va_list rest) {
    int has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    return wavemeter_sim_openat(folder, path, flags, has_mode ? va_arg(rest, mode_t) : 0);
}

int variadic_open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int fd = open_with(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}

int variadic_openat(int folder, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int fd = open_with(folder, path, flags, rest);
    va_end(rest);
    return fd;
}

int variadic_ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return wavemeter_sim_ioctl(fd, request, argument);
}
