/* Says which APIs it can find, by every way to ask. It is a library, or with -DPROGRAM a program. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

typedef int platforms_fn(unsigned, void **, unsigned *);
__attribute__((weak)) platforms_fn clGetPlatformIDs;
__attribute__((weak)) void hipRegisterTracerCallback(void *), roctracer_enable_domain_activity(int);
__attribute__((weak)) void roctxMarkA(const char *);

static platforms_fn *volatile in_data = clGetPlatformIDs;
static int at_start;

__attribute__((constructor)) static void start(void) { at_start = clGetPlatformIDs != NULL; }

static void look_up(const char *way, void *library) {
    const char *names[] = {"clFinish", "hipRegisterTracerCallback", "roctracer_enable_domain_activity"};
    printf("%s:", way);
    for (int i = 0; i < 3; i++) {
        int found = dlsym(library, names[i]) != NULL;
        printf(" %d%s", found, (dlerror() == NULL) == found ? "" : " (dlerror disagrees)");
    }
    putchar('\n');
}

void work(void) {
    printf("weak: %d %d %d %d %d %d\n", at_start, in_data != NULL, clGetPlatformIDs != NULL,
           hipRegisterTracerCallback != NULL, roctracer_enable_domain_activity != NULL, roctxMarkA != NULL);
    look_up("default", RTLD_DEFAULT);
    look_up("next", RTLD_NEXT);
    look_up("program", dlopen(NULL, RTLD_LAZY));
    platforms_fn *ways[] = {clGetPlatformIDs, (platforms_fn *)dlsym(RTLD_DEFAULT, "clGetPlatformIDs")};
    for (int i = 0; i < 2; i++) {
        unsigned count = 0;
        if (ways[i] && ways[i](0, NULL, &count) == 0)
            printf("%u platform\n", count);
    }
}

#ifdef PROGRAM
int main(void) { work(); }
#endif
