/* liboqs-python 0.16 looks this function up on import, and liboqs 0.13 predates it. */
#include <oqs/oqs.h>

OQS_API bool OQS_SIG_supports_ctx_str(const char *name) {
    OQS_SIG *scheme = OQS_SIG_new(name);
    bool supported = scheme != NULL && scheme->sig_with_ctx_support;
    OQS_SIG_free(scheme);
    return supported;
}
