/* Starts its arguments. It is in aarch64/chain.evarc, as the interpreter of a script. */

#include "../../../bundles/src/bare.h"

enum { EXECVE = 221 };

static int run(char **args, char **env) {
    return -call(EXECVE, (long)args[1], (long)(args + 1), (long)env);
}
