/* Prints a random number, or what a server on port 8471 answers. It is in 2/entropy.evarc, http.evarc and image.evarc. */

#include "../../../bundles/src/bare.h"

enum { SOCKET = 41, CONNECT = 42, GETRANDOM = 318 };

static int run(char **args, char **env) {
    static char reply[4096];
    static const unsigned char server[16] = {2, 0, 8471 >> 8, 8471 & 255, 192, 0, 2, 1};
    unsigned drawn;
    if (!args[1]) {
        call(GETRANDOM, (long)&drawn, sizeof drawn, 0);
        put(1, "drew ");
        put_number(1, drawn, 1);
        put(1, "\n");
        return 0;
    }
    long fd = call(SOCKET, 2, 1, 0), length = 0, more;
    if (call(CONNECT, fd, (long)server, sizeof server)) return 1;
    put(fd, "GET /answer HTTP/1.1\r\nHost: model.example\r\nConnection: close\r\n\r\n");
    while ((more = call(READ, fd, (long)reply + length, sizeof reply - 1 - length)) > 0) length += more;
    while (length > 1 && reply[length - 2] != '\n') length--;
    put(1, reply + length - 1);
    return 0;
}
