//! Safe HSA: agent cache, signals, buffers, queues, barrier and serializer.
