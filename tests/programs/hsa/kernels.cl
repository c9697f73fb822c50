kernel void counted(void) {}
kernel void uncounted(void) {}
kernel void sim_wait(volatile global uint *word) { while (!*word) {} }
kernel void sim_wait_uncounted(volatile global uint *word) { while (!*word) {} }
