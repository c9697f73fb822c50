/* Prints each signal that it gets, with its value, until SIGUSR2.
 * With `parent` it first signals its parent; with `group` it makes a process group of its own. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *first = argc > 1 ? argv[1] : "";
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (strcmp(first, "group") == 0) setpgid(0, 0);
    if (strcmp(first, "parent") == 0) kill(getppid(), SIGUSR1);
    printf("ready %d\n", (int)getpid());
    siginfo_t about;
    while (fflush(stdout) == 0 && sigwaitinfo(&all, &about) != SIGUSR2) {
        printf("got %d=%d\n", about.si_signo, about.si_code == SI_QUEUE ? about.si_value.sival_int : 0);
    }
    return 0;
}
