/* opener [LIBRARY | +LIBRARY]...: opens each library privately, or with + globally, and then calls
 * the function `work` of each that has one. At the end it closes them all. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *libraries[argc];
    for (int i = 1; i < argc; i++) {
        int global = argv[i][0] == '+';
        libraries[i] = dlopen(argv[i] + global, RTLD_LAZY | (global ? RTLD_GLOBAL : RTLD_LOCAL));
        if (!libraries[i])
            return puts(dlerror()), 1;
    }
    for (int i = 1; i < argc; i++) {
        void (*work)(void) = (void (*)(void))dlsym(libraries[i], "work");
        if (work)
            work();
    }
    for (int i = 1; i < argc; i++)
        dlclose(libraries[i]);
}
