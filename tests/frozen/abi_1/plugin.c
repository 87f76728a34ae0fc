/* Built against the copy of abi.h beside it. Every later Stepwell must run it, so change neither.
 */
#include <stdlib.h>

#include "stepwell/abi.h"

#define TRY(call)                            \
  do {                                       \
    const sw_status status = (call);         \
    if (status.code != SW_OK) return status; \
  } while (0)

static const sw_status kOk = {SW_OK, NULL};

typedef struct {
  const float* values;
  float* results;
  int64_t count;
  double factor;
} sw_scaling;

static sw_status scale(void* self, sw_stream stream) {
  const sw_scaling* job = self;
  (void)stream;
  for (int64_t i = 0; i < job->count; ++i) job->results[i] = (float)(job->values[i] * job->factor);
  return kOk;
}

static sw_status plan_scale(void* self, sw_context* context, const sw_operands* operands,
                            sw_task* task) {
  const sw_value* factor = NULL;
  (void)self;
  TRY(context->host->option(context, "factor", &factor));
  sw_scaling* job = malloc(sizeof *job);
  *job = (sw_scaling){operands->inputs[0]->data, operands->outputs[0]->data,
                      operands->inputs[0]->shape[0], factor->numbers[0]};
  *task = (sw_task){job, scale, free};
  return kOk;
}

/* The hook is gradient descent at a rate of one. It keeps the last gradient's largest value. */
static sw_status declare(void* self, sw_context* context) {
  const sw_parameter* parameter = context->host->parameter(context, 0);
  const sw_declaration largest = {sizeof largest,
                                  "frozen/largest",
                                  SW_F64,
                                  SW_ROLE_SAVED,
                                  SW_PER_PARAMETER,
                                  parameter,
                                  NULL,
                                  0,
                                  NULL};
  const sw_named* named = NULL;
  (void)self;
  TRY(context->host->claim(context, parameter, 1e30));
  return context->host->provide(context, &largest, &named);
}

static sw_status descend(void* self, sw_stream stream) {
  sw_context* context = self;
  const sw_parameter* parameter = context->host->parameter(context, 0);
  const float* gradient = context->bindings[parameter->gradient->id].data;
  float* weight = parameter->weight->tensor->data;
  sw_record record = {.kind = SW_RECORD_WARNING, .tensor = parameter->weight->id};
  (void)stream;
  if (context->step->skip || context->step->halt) return kOk;
  for (int64_t i = parameter->slices[0].begin; i < parameter->slices[0].end; ++i)
    weight[i] -= (float)(gradient[i] * context->step->multiplier);
  *(double*)context->host->find(context, "frozen/largest")->tensor->data =
      context->statistics[parameter->gradient->id].max;
  record.arguments[0] = context->step->updates;
  TRY(context->host->label(context, "after {0} updates", &record.text));
  context->host->report(context, &record);
  return kOk;
}

static sw_status plan(void* self, sw_context* context) {
  (void)self;
  return context->host->schedule(context, SW_STAGE_UPDATE, (sw_task){context, descend, NULL});
}

sw_status stepwell_plugin(const sw_host* host, const sw_plugin** plugin) {
  static const sw_option options[] = {
      {sizeof(sw_option), "unused", "First.", "a", SW_CHOICE, SW_SCALAR, 0, 0, 9, "a|b"},
      {sizeof(sw_option), "factor", "Second.", "2", SW_NUMBER, SW_SCALAR, 0, 0, 9, NULL}};
  static const sw_schema scales = {sizeof scales, "frozen_scale", "Scales.", options, 2, 0};
  static const sw_schema descends = {sizeof descends, "frozen", "Descends.", NULL, 0, 0};
  static const sw_op op = {sizeof op, &scales, SW_CPU, SW_F32, NULL, plan_scale};
  static const sw_hook hook = {sizeof hook, &descends, NULL, declare, plan, NULL};
  static const sw_op* const ops[] = {&op};
  static const sw_hook* const hooks[] = {&hook};
  static const sw_plugin described = {sizeof described, SW_ABI_VERSION, "frozen", ops, hooks, 1, 1};
  (void)host;
  *plugin = &described;
  return kOk;
}
