/* Preloaded into a server that has no option for where it listens, to keep it on 127.0.0.1. */
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int file, const struct sockaddr *address, socklen_t size) {
    if (address->sa_family == AF_INET6) {
        struct sockaddr_in6 local = *(const struct sockaddr_in6 *)address;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &local.sin6_addr);
        return (int)syscall(SYS_bind, file, &local, sizeof local);
    }
    if (address->sa_family == AF_INET) {
        struct sockaddr_in local = *(const struct sockaddr_in *)address;
        local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return (int)syscall(SYS_bind, file, &local, sizeof local);
    }
    return (int)syscall(SYS_bind, file, address, size);
}
