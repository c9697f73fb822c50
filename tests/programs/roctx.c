/* Annotates with roctx and uses no GPU. It links a roctx library, or with -DUNLINKED relies on
 * whichever is preloaded. */

#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef UNLINKED
#define LINKED __attribute__((weak))
#else
#define LINKED
#endif

LINKED void roctxMarkA(const char *);
LINKED int roctxRangePushA(const char *);
LINKED int roctxRangePop(void);
LINKED uint64_t roctxRangeStartA(const char *);
LINKED void roctxRangeStop(uint64_t);
/* libroctx64 has none of these. */
__attribute__((weak)) int roctxGetThreadId(uint64_t *);
__attribute__((weak)) int roctxNameOsThread(const char *);
__attribute__((weak)) int roctxProfilerPause(uint64_t);
__attribute__((weak)) int roctxProfilerResume(uint64_t);
/* Only libroctx64 has this; it is how roctracer listens. */
__attribute__((weak)) void roctxRegisterTracerCallback(int (*)(uint32_t, uint32_t, void *));

static int overheard;

static int listen(uint32_t domain, uint32_t op, void *data) {
    (void)domain, (void)op, (void)data;
    return overheard++;
}

static void *stop(void *range) {
    assert(roctxRangePop() < 0);
    roctxRangeStop(*(uint64_t *)range);
    return NULL;
}

int main(void) {
    if (roctxRegisterTracerCallback) roctxRegisterTracerCallback(listen);
    uint64_t thread;
    assert(roctxGetThreadId(&thread) == 0 && thread == (uint64_t)getpid());
    assert(roctxNameOsThread("conductor") == 0);

    assert(roctxRangePushA("outer") == 0);
    for (int i = 0; i < 3; i++) {
        assert(roctxRangePushA("inner") == 1);
        roctxMarkA("step");
        assert(roctxRangePop() == 1);
    }

    uint64_t range = roctxRangeStartA("across threads");
    pthread_t other;
    assert(pthread_create(&other, NULL, stop, &range) == 0 && pthread_join(other, NULL) == 0);
    roctxRangeStop(range);

    assert(roctxProfilerPause(thread) == 0);
    roctxMarkA("while paused");
    assert(roctxRangePushA("while paused") == 1);
    assert(roctxProfilerResume(thread) == 0);
    assert(roctxRangePop() == 1);

    /* The child writes a file of its own, and cannot end the parent's range. */
    if (fork() == 0) {
        roctxRangePop();
        roctxMarkA("in the child");
        exit(0);
    }
    int status;
    assert(wait(&status) > 0 && status == 0);
    usleep(20000);

    assert(roctxRangePop() == 0);
    roctxMarkA(NULL);
    printf("overheard=%d\n", overheard);
    return 0;
}
