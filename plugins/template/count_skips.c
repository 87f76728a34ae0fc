/* A hook with nothing but abi.h. It listens to the records that reach the host, so it serves both
 * devices, and logs every so often how many steps were skipped. */
#include <stdio.h>
#include <stepwell/abi.h>

static sw_status on_record(void* self, const sw_record* record) {
  sw_context* context = self;
  const sw_value* every = nullptr;
  const sw_status status = context->host->option(context, "every", &every);
  if (status.code != SW_OK || record->kind != SW_RECORD_STEP) return status;
  if (record->step % every->integers[0] != 0) return status;
  char line[80];
  snprintf(line, sizeof line, "%lld of %lld steps were skipped",
           (long long)(record->step - record->arguments[0]), (long long)record->step);
  context->host->log(context, line);
  return status;
}

static sw_status plan(void*, sw_context* context) {
  const sw_listener listener = {.size = sizeof listener, .self = context, .record = on_record};
  return context->host->listen(context, &listener);
}

sw_status stepwell_plugin(const sw_host*, const sw_plugin** plugin) {
  static const sw_option every = {.size = sizeof every,
                                  .name = "every",
                                  .help = "Steps between two lines.",
                                  .fallback = "500",
                                  .type = SW_INTEGER,
                                  .min = 1,
                                  .max = 1e18};
  static const sw_schema schema = {
      sizeof schema,  "count_skips", "Logs how many steps were skipped.", &every, 1,
      SW_CAPTURE_SAFE};
  static const sw_hook hook = {.size = sizeof hook, .schema = &schema, .plan = plan};
  static const sw_hook* const hooks[] = {&hook};
  static const sw_plugin described = {
      sizeof described, SW_ABI_VERSION, "count_skips", nullptr, hooks, 0, 1};
  *plugin = &described;
  return (sw_status){SW_OK, nullptr};
}
