// What a resident kernel shares with its host. mailbox.py has the same layout.
// Its entry is: extern "C" TUTTI_GLOBAL void NAME(Mailbox *, T *scratch, tutti::u64 ticks).
#pragma once

#include "device.cuh"

#ifndef RESIDENT_ABI
#define RESIDENT_ABI 1
#endif

extern "C" {
TUTTI_DEVICE uint32_t tutti_resident_abi = RESIDENT_ABI;
}

// Each word has one writer, because atomics may not reach host memory.
struct Mailbox {
    alignas(64) uint32_t stop;  // the host writes this line
    uint32_t request_number, request;
    alignas(64) uint32_t ready;  // the kernel writes this one
    uint32_t expired, reply_number, reply;
};

// Every loop of a resident kernel ends when this says so.
class Lifetime {
  public:
    TUTTI_DEVICE Lifetime(Mailbox *mailbox, tutti::u64 ticks) : mailbox_(mailbox), limit_(ticks) {}

    TUTTI_DEVICE bool over() const {
        if (!limit_.passed()) return tutti::load(&mailbox_->stop);
        tutti::store(&mailbox_->expired, 1);
        return true;
    }

  private:
    Mailbox *mailbox_;
    tutti::Deadline limit_;
};
