// Exports a kernel to the HOST runtime, which knows its arguments only as an array of pointers.
#pragma once

#include <string.h>

#include <utility>

#include "host_abi.h"

namespace tutti_host {

static thread_local tutti_host_thread *self;

template <class T> inline T argument(const void *bytes) {
    T value;
    memcpy(static_cast<void *>(&value), bytes, sizeof value);
    return value;
}

template <auto kernel> struct Entry;

template <class... Parameter, void (*kernel)(Parameter...)> struct Entry<kernel> {
    static constexpr size_t sizes[] = {sizeof(Parameter)..., 0};

    template <size_t... index>
    static void call([[maybe_unused]] void **arguments, std::index_sequence<index...>) {
        kernel(argument<Parameter>(arguments[index])...);
    }

    static void run(tutti_host_thread *thread, void **arguments) {
        self = thread;
        call(arguments, std::index_sequence_for<Parameter...>());
    }

    static constexpr tutti_host_kernel description = {run, sizeof...(Parameter), sizes};
};

}  // namespace tutti_host

#define TUTTI_HOST_EXPORT(name)                                                               \
    extern "C" __attribute__((visibility("default"))) const tutti_host_kernel tutti_kernel_##name = \
        tutti_host::Entry<name>::description;
