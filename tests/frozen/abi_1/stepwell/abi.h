/* The boundary between Stepwell and its plugins. Plain C; no exception crosses it.
 *
 * A struct that begins with `size` only ever grows at its end, and its writer sets `size` to the
 * sizeof that it was compiled with. The others live in device memory, and change only with
 * SW_ABI_VERSION. C++ authors use <stepwell/plugin/plugin.hpp> instead. */
#ifndef STEPWELL_ABI_H
#define STEPWELL_ABI_H

/* NOLINTBEGIN(modernize-*) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SW_ABI_VERSION = 1 };

/* ---- Errors ---- */

enum { SW_OK, SW_ERROR_INTERNAL, SW_ERROR_INPUT, SW_ERROR_FAULT };

/* `message` stays valid until the next call across the boundary on this thread. */
typedef struct sw_status {
  int32_t code;
  const char* message;
} sw_status;

/* ---- Tensors ---- */

/* clang-format off */
enum {
  SW_F64, SW_F32, SW_F16, SW_BF16, SW_F8E4M3, SW_F8E5M2, SW_C32, SW_C64, SW_C128,
  SW_I64, SW_I32, SW_I16, SW_I8, SW_U8, SW_BOOLEAN,
  SW_QINT8, SW_QUINT8, SW_QINT32, SW_QUINT4X2, SW_QUINT2X4, SW_DTYPE_COUNT
};
/* clang-format on */
enum { SW_CPU, SW_CUDA };
enum { SW_MEMORY_HOST, SW_MEMORY_DEVICE, SW_MEMORY_PINNED, SW_MEMORY_PEER, SW_MEMORY_SPREAD };
enum { SW_MAX_RANK = 8 };

/* A view. `data` is aligned to its element and no more; strides count elements. */
typedef struct sw_tensor {
  size_t size;
  void* data;
  int32_t dtype;
  int32_t memory;
  int32_t rank;
  int64_t shape[SW_MAX_RANK];
  int64_t strides[SW_MAX_RANK];
  /* Set for a unified table. If it has several shards, `memory` is SW_MEMORY_SPREAD, `data` is
   * NULL, and only ops with the trait SW_READS_TABLES are given it. */
  const struct sw_table* table;
} sw_tensor;

/* In device memory: which of 64 neighbouring rows are hot, and how many before them are. */
typedef struct sw_row_group {
  uint64_t hot;
  int64_t hot_before;
} sw_row_group;

/* The shards hold the rows one after another. With `groups`, the hot rows come first and the others
 * follow, each kind in the caller's order. */
typedef struct sw_table {
  size_t size;
  const sw_tensor* const* shards;
  int32_t shard_count;
  const sw_row_group* groups; /* May be NULL. */
  int64_t hot_rows;
} sw_table;

/* What a named tensor is for. */
enum {
  SW_ROLE_WEIGHT = 1 << 0,
  SW_ROLE_GRADIENT = 1 << 1,
  SW_ROLE_VALUE = 1 << 2,  /* Rewritten in each step, so worth checking: a batch, logits. */
  SW_ROLE_METRIC = 1 << 3, /* A scalar that goes into each step's record. */
  SW_ROLE_SAVED = 1 << 4,  /* Goes into checkpoints. */
  SW_ROLE_STAGED = 1 << 5, /* Small state whose changes count only if the step does not halt. */
  SW_ROLE_MASTER = 1 << 6, /* More bits of a weight. Zeros must mean that there are none. */
  SW_ROLE_PROBE = 1 << 7   /* An activation that the caller shows in passing, named OP:TENSOR. */
};

typedef struct sw_named {
  size_t size;
  const char* name;
  int32_t id; /* Its index in sw_context.bindings and .statistics, and its name in records. */
  uint32_t roles;
  const sw_tensor* tensor;
  const char* op; /* A probe's; otherwise NULL. */
} sw_named;

/* Slices begin at multiples of this many elements, and per-block state has one value for each. */
enum { SW_BLOCK = 32 };

/* Elements [begin, end) of a parameter, in memory order. */
typedef struct sw_slice {
  int64_t begin, end;
} sw_slice;

/* A weight and its gradient: both dense, and in the same memory order. */
typedef struct sw_parameter {
  size_t size;
  const sw_named* weight;
  const sw_named* gradient;
  double largest_gradient; /* What its optimizer can take without overflow. */
  const sw_slice* slices;  /* The parts that this process updates. */
  int32_t slice_count;
} sw_parameter;

enum { SW_PLAIN, SW_PER_ELEMENT, SW_PER_BLOCK, SW_PER_PARAMETER };

/* A tensor for the runtime to allocate and name. Per-element and per-block state is indexed as the
 * whole parameter is, but has memory only from its first slice to its last. */
typedef struct sw_declaration {
  size_t size;
  const char* name;
  int32_t dtype;
  uint32_t roles;
  int32_t extent;                /* SW_PLAIN takes its shape from `shape`, */
  const sw_parameter* parameter; /* and the others from this. */
  const int64_t* shape;
  int32_t rank;
  const void* initial; /* Host bytes that are copied at once, or NULL for zeros. */
} sw_declaration;

/* ---- In device memory ---- */

/* Mergeable statistics. `min` to `squares` cover the finite values; all zeros is the empty set. */
typedef struct sw_statistics {
  int64_t count, nans, infs, zeros;
  int64_t first_nonfinite; /* In memory order. Meaningful if there is a NaN or an Inf. */
  double min, max;         /* Meaningful if there is a finite value. */
  double sum, squares;     /* Of the values divided by 2^exponent, so that neither overflows. */
  int64_t exponent;
  int64_t overflows, underflows; /* In a narrower format, if the scan was asked about one. */
} sw_statistics;

typedef struct sw_snapshot {
  int64_t step; /* 0 if the slot is unused. */
  sw_statistics statistics;
} sw_snapshot;

/* Where a named tensor is now. A gradient's `data` is NULL while its parameter has none. */
typedef struct sw_binding {
  void* data;
  int32_t dtype;
  /* The flight recorder. Whoever finds its statistics puts them in history[step & history_mask]. */
  int32_t history_mask;
  sw_snapshot* history; /* May be NULL. */
} sw_binding;

typedef struct sw_step {
  int64_t steps;     /* Steps that have ended. Messages call the one in progress `steps + 1`. */
  int64_t updates;   /* Those that were not skipped. */
  double multiplier; /* The update uses each gradient times this, */
  double clamp;      /* held within plus and minus this. */
  int32_t skip;      /* This step updates nothing. */
  /* A fault moves through these three. An op may run beside a step and set the first at any time,
   * so kernels that write weights obey only the second, which is set between them. */
  int32_t faulted; /* It is on record. */
  int32_t halt;    /* No weight changes from here on. */
  int32_t halted;  /* Its step has ended: no state changes from here on. */
  int32_t rank;    /* This process's, or -1 if it is alone. */
  int32_t origin;  /* The rank that records blame: `rank` until the ranks have compared, or -1. */
  int32_t generation; /* Counts changes of the parameters' sizes. */
  int32_t staged_words;
  uint64_t* staged;    /* The memory of all staged tensors, */
  uint64_t* committed; /* and its copy from the end of the last good step. */
} sw_step;

enum {
  SW_RECORD_METRIC,  /* `tensor` has `value`. */
  SW_RECORD_STEP,    /* Closes a step. Arguments: the update count; whether it was skipped. */
  SW_RECORD_CHECK,   /* The `statistics` of `tensor`. Arguments: whether reported; whether recorded.
                      */
  SW_RECORD_WARNING, /* `text`, about `tensor`, whose `statistics` are given if they count any. */
  SW_RECORD_FAULT,   /* The same, and the run halts with its state as it was before the step. */
  SW_RECORD_DAMAGE   /* A fault found after weights were written: they must not be saved. */
};

typedef struct sw_record {
  uint32_t seal; /* Shows that all of it has arrived: see stepwell/record.hpp. */
  int32_t kind;
  int32_t text;   /* From sw_host.label. */
  int32_t tensor; /* An id, or -1. */
  int64_t step;
  int64_t arguments[2];
  double value;
  int64_t origin; /* From sw_step. */
  sw_statistics statistics;
} sw_record;

typedef struct sw_ring_counts {
  uint64_t written, dropped;
  uint64_t known_read; /* A copy of *sw_ring.read, refreshed only when the ring looks full. */
} sw_ring_counts;

/* Kernels append; the host drains without synchronising. It is passed by value. */
typedef struct sw_ring {
  sw_ring_counts* counts;
  uint64_t capacity; /* A power of two. */
  uint64_t* read;    /* This and the rest are in mapped host memory. */
  sw_record* records;
  sw_record* first_fault; /* Has a slot of its own, so that it is never dropped. */
} sw_ring;

/* A consumer's Philox key, and the number of its next call. */
typedef struct sw_random {
  uint64_t key;
  uint64_t* call;
} sw_random;

/* ---- Options ---- */

enum { SW_BOOL, SW_INTEGER, SW_NUMBER, SW_CHOICE, SW_STRING, SW_PATH };
enum { SW_SCALAR = 0, SW_LIST = -1 };
enum {
  SW_OPTION_ABOVE_MIN = 1 << 0,  /* `min` itself is out of range. */
  SW_OPTION_BELOW_MAX = 1 << 1,  /* `max` itself is out of range. */
  SW_OPTION_LIVE = 1 << 2,       /* Can change in a run (on the device, only before `decide`), */
  SW_OPTION_ZERO_IS_OFF = 1 << 3 /* unless it starts at zero, which allocates no state for it. */
};

typedef struct sw_option {
  size_t size;
  const char* name; /* "schedule.steps" is the key `steps` in the mapping `schedule`. */
  const char* help;
  const char* fallback; /* The default as YAML; NULL if required; "" if it may be absent. */
  int32_t type;
  int32_t length; /* SW_SCALAR, SW_LIST or an exact number of items. */
  uint32_t flags;
  double min, max;
  const char* choices; /* "a|b|c" */
} sw_option;

/* An option's items, each in all three forms. A choice's number is its index. */
typedef struct sw_value {
  size_t size;
  int64_t count;
  const double* numbers;
  const int64_t* integers;
  const char* const* strings;
  /* Hooks only: the numbers in device memory. Those of a hook lie together, in schema order. */
  const double* on_device;
} sw_value;

/* ---- Ops and hooks ---- */

typedef void* sw_stream; /* A cudaStream_t. On the CPU it is NULL, and work is done at once. */

/* Planned work. `enqueue` may not allocate, synchronise or use another stream than those given. */
typedef struct sw_task {
  void* self;
  sw_status (*enqueue)(void* self, sw_stream stream);
  void (*destroy)(void* self); /* May be NULL. */
} sw_task;

/* What a hook can hear of. Each function may be NULL. */
typedef struct sw_listener {
  size_t size;
  void* self;
  /* The caller has shown an activation. This may allocate through the host, in a capture too. */
  sw_status (*probe)(void* self, const sw_named* probe, const sw_binding* binding,
                     sw_stream stream);
  /* The host has drained a record. */
  sw_status (*record)(void* self, const sw_record* record);
  /* The caller's last backward pass of a step has finished this gradient, in stream order. */
  sw_status (*ready)(void* self, const sw_named* gradient, sw_stream stream);
  void (*destroy)(void* self);
} sw_listener;

/* An embedder's own: a pointer to an MPI_Comm, and an ncclComm_t. Either may be NULL. */
typedef struct sw_communicators {
  size_t size;
  const void* mpi;
  void* nccl;
} sw_communicators;

/* The processes that train one model. A process alone is rank 0 of 1, and has no functions. */
typedef struct sw_group {
  size_t size;
  int32_t rank, ranks;
  int32_t local_rank; /* On this machine, to pick a GPU by; or -1. */
  void* self;
  /* Every rank calls it and waits. Each gets the bitwise OR of all ranks' host bytes. */
  sw_status (*merge)(void* self, void* bytes, size_t count);
  sw_status (*check)(void* self); /* Fails once a rank has been lost. It never waits. */
  void (*destroy)(void* self);    /* After the runtime's graphs, tasks and memory. */
} sw_group;

typedef struct sw_operands {
  size_t size;
  const sw_tensor* const* inputs;
  const sw_tensor* const* outputs;
  int32_t input_count, output_count;
} sw_operands;

/* One op's or hook's view of its runtime. It, and all that it hands out, outlives the tasks. */
typedef struct sw_context {
  size_t size;
  const struct sw_host* host;
  const char* name;
  int32_t device; /* SW_CPU or SW_CUDA. The GPU is current during every call. */
  int32_t ordinal;
  int32_t multiprocessors;
  int32_t is_hook; /* Then a fault that it reports halts the step at once. */
  sw_step* step;
  sw_ring ring;
  const sw_group* group;
  int32_t generation; /* A task is stale once sw_step.generation differs from this. */
  /* By tensor id, in device memory. Set for hooks, once all have declared. */
  const sw_binding* bindings;
  sw_statistics* statistics;
} sw_context;

enum {
  SW_STAGE_BATCH, /* In begin_step; the others are in end_step. */
  SW_STAGE_GRADIENTS,
  SW_STAGE_SCAN, /* Finds the statistics of gradients and values. */
  SW_STAGE_DECIDE,
  SW_STAGE_UPDATE,
  SW_STAGE_AFTER,
  SW_STAGE_COMMIT, /* Counts the step and publishes its record. */
  SW_STAGE_COUNT
};

enum {
  SW_CAPTURE_SAFE = 1 << 0,
  SW_ALWAYS_ON = 1 << 1,    /* A hook that runs first in its stages, listed or not. */
  SW_READS_TABLES = 1 << 2, /* An op whose first input may be spread over several memories. */
  SW_RUNS_AHEAD = 1 << 3,   /* A batch hook that writes only what sw_host.output gave it. */
  SW_DRAWS_BY_RANK = 1 << 4 /* A hook whose random numbers differ from rank to rank. */
};

typedef struct sw_schema {
  size_t size;
  const char* name;
  const char* help;
  const sw_option* options; /* An array whose stride is options->size. */
  int32_t option_count;
  uint32_t traits;
} sw_schema;

typedef struct sw_op {
  size_t size;
  const sw_schema* schema;
  int32_t device;
  int32_t dtype; /* Of the first input; of the first output if there is no input. */
  void* self;
  sw_status (*plan)(void* self, sw_context* context, const sw_operands* operands, sw_task* task);
} sw_op;

/* `plan` runs again, and its old tasks are dropped, whenever parameters change size. */
typedef struct sw_hook {
  size_t size;
  const sw_schema* schema;
  void* self;
  sw_status (*declare)(void* self, sw_context* context); /* Provides and claims. May be NULL. */
  sw_status (*plan)(void* self, sw_context* context);    /* Schedules tasks. May be NULL. */
  /* Joins the other ranks, before the device is opened. Usually NULL. Such a hook runs straight
   * after those that are always on. */
  sw_status (*join)(const sw_communicators* given, sw_group* group);
} sw_hook;

/* ---- The host ---- */

typedef struct sw_host {
  size_t size;
  int32_t abi_version;

  /* While declaring or planning. */
  sw_status (*option)(sw_context*, const char* name, const sw_value** value);
  /* Device memory that holds a copy of `initial`, or zeros if that is NULL. */
  sw_status (*allocate)(sw_context*, size_t bytes, const void* initial, void** data);
  /* Waits for the device, and copies from its memory. */
  sw_status (*read)(sw_context*, void* to, const void* from, size_t bytes);
  /* An id for records. In `text`, {0} and {1} stand for the arguments and {2} for the value. */
  sw_status (*label)(sw_context*, const char* text, int32_t* id);
  sw_status (*random)(sw_context*, sw_random* random);
  /* Plans another op through the factory. The context owns the task. `options` is YAML. */
  sw_status (*plan)(sw_context*, const char* op, const sw_operands*, const char* options,
                    sw_task* task);
  /* A second stream, for work that `order` forks from the caller's and joins to it again. */
  sw_status (*side_stream)(sw_context*, sw_stream* stream);

  /* For hooks. Each of the first four returns NULL if there is no such thing. */
  const sw_named* (*find)(sw_context*, const char* name);
  const sw_named* (*named)(sw_context*, int32_t id);
  const sw_parameter* (*parameter)(sw_context*, int32_t index);      /* Frozen ones are left out. */
  sw_context* (*hook)(sw_context*, const char* type, int32_t index); /* To read its options. */
  /* While declaring. */
  sw_status (*provide)(sw_context*, const sw_declaration*, const sw_named** named);
  sw_status (*claim)(sw_context*, const sw_parameter*, double largest_gradient);
  sw_status (*slice)(sw_context*, const sw_parameter*, const sw_slice* slices, int32_t count);
  /* While planning. The context owns the task from then on, even if this fails. */
  sw_status (*schedule)(sw_context*, int32_t stage, sw_task task);
  sw_status (*listen)(sw_context*, const sw_listener*);
  /* Where a batch task writes a tensor. With `prefetch`, a hook that runs ahead gets a second copy,
   * which `find` also gives to the hooks that run ahead after it. */
  sw_status (*output)(sw_context*, const char* name, const sw_named** named);

  /* While enqueueing. */
  void (*parallel_for)(sw_context*, int64_t count, void (*body)(void* self, int64_t index),
                       void* self);
  /* Work put on `later` from now on waits for what is on `earlier` now. */
  sw_status (*order)(sw_context*, sw_stream earlier, sw_stream later);
  /* Publishes a record from CPU code; the runtime fills in its seal, step and origin. */
  void (*report)(sw_context*, const sw_record*);

  /* At any time. */
  void (*log)(sw_context*, const char* line);
  /* Adds `text` to messages about a tensor; with an id of -1, about any that has no text of its
   * own. */
  void (*annotate)(sw_context*, int32_t id, const char* text);
} sw_host;

/* Everything here stays valid for the life of the process. */
typedef struct sw_plugin {
  size_t size;
  int32_t abi_version; /* These two fields come first in every version. */
  const char* name;
  const sw_op* const* ops;
  const sw_hook* const* hooks;
  int32_t op_count, hook_count;
} sw_plugin;

/* The one symbol that a plugin exports. Any thread may call it, any number of times. */
__attribute__((visibility("default"))) sw_status stepwell_plugin(const sw_host* host,
                                                                 const sw_plugin** plugin);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
