// Running a batch. A block drives one queue pair, and all its threads share that queue.
//
// The block works in rounds. Each round its threads build commands, publish them under one
// doorbell write, and retire whatever has completed, in any order. Threads meet only at barriers
// and blocks never meet, so nothing depends on the warp width, on lanes progressing independently,
// or on blocks being resident together. No atomic touches memory that a drive or the CPU uses.
#pragma once

#include "command.cuh"

constexpr uint32_t nobody = ~0u;

struct Shared {
    Command staged[IO_MAX_THREADS];
    long long sent_at[IO_MAX_IN_FLIGHT];  // by command id
    uint32_t owner[IO_MAX_IN_FLIGHT];     // by command id: the request's index, or nobody
    uint16_t free_ids[IO_MAX_IN_FLIGHT];  // a ring
    uint32_t claims;                      // threads that want to send this round
    uint32_t first_gap;                   // in the completions looked at this round
    uint32_t fault;
};

TUTTI_DEVICE TUTTI_FORCEINLINE uint32_t latency_bin(u64 ticks) {
    uint32_t dropped_bits = 0;
    for (uint32_t step = 32; step; step /= 2)
        if (ticks >> (dropped_bits + step) >> IO_LATENCY_BITS) dropped_bits += step;
    return (dropped_bits << IO_LATENCY_BITS) + static_cast<uint32_t>(ticks >> dropped_bits);
}

// One thread's part in driving the block's queue. The ring positions are the same in every thread.
class Driver {
  public:
    TUTTI_DEVICE TUTTI_FORCEINLINE Driver(const io_launch &launch, Shared &shared)
        : launch_(launch),
          shared_(shared),
          queue_(at<io_queue>(launch.queues)[TUTTI_BLOCK_IDX_X]),
          progress_(at<io_progress>(launch.progress)[TUTTI_BLOCK_IDX_X]),
          thread_(TUTTI_THREAD_IDX_X),
          drive_(TUTTI_BLOCK_IDX_X % launch.drives),
          // With fewer commands in flight than a ring has entries, neither ring can overflow.
          ids_(smaller(smaller<uint32_t>(launch.in_flight, IO_MAX_IN_FLIGHT), queue_.depth - 1)),
          sq_tail_(progress_.sq_tail),
          cq_head_(progress_.cq_head),
          cq_laps_(progress_.cq_laps),
          completed_(progress_.completed),
          patience_(launch.timeout_ticks) {
        for (uint32_t id = thread_; id < ids_; id += TUTTI_BLOCK_DIM_X) {
            shared_.owner[id] = nobody;
            shared_.free_ids[id] = id;
        }
        if (thread_ == 0) {
            shared_.claims = 0;
            shared_.fault = progress_.fault;
        }
    }

    // Runs the launch's batch, and can do so again after a barrier. Returns whether this thread
    // met a failure. A kernel that goes on to use the data needs a system fence first.
    TUTTI_DEVICE TUTTI_FORCEINLINE bool run() {
        // Each of a drive's queues takes one run of the batch, and skips other drives' requests.
        const u64 part = TUTTI_BLOCK_IDX_X / launch_.drives;
        first_ = part * launch_.count / launch_.queues_per_drive;
        length_ = (part + 1) * launch_.count / launch_.queues_per_drive - first_;
        position_ = thread_;
        passes_left_ = length_ ? launch_.passes : 0;
        failed_ = had_turn_ = false;
        take_request();
        TUTTI_SYNC_THREADS;
        while (!shared_.fault && round()) {
        }
        if (shared_.fault) abandon();
        if (thread_ == 0) {
            progress_.sq_tail = sq_tail_;
            progress_.cq_head = cq_head_;
            progress_.cq_laps = cq_laps_;
            progress_.fault = shared_.fault;
            progress_.completed = completed_;
        }
        return failed_ || shared_.fault;
    }

  private:
    // Returns false when nothing is left to send or to wait for.
    TUTTI_DEVICE TUTTI_FORCEINLINE bool round() {
        const uint32_t window = smaller<uint32_t>(in_flight_, TUTTI_BLOCK_DIM_X);
        const uint32_t room = ids_ - in_flight_;
        if (thread_ == 0) shared_.first_gap = window;
        if (index_ != nobody && !had_turn_) stage(room);
        TUTTI_SYNC_THREADS;

        if (!shared_.claims && !in_flight_) return false;
        const uint32_t sent = smaller(shared_.claims, room);
        // Nobody goes twice before all have gone once, or a sequential batch would not stay so.
        if (sent == shared_.claims) had_turn_ = false;
        // The look at the completions and the fence each cross the bus, so they travel together.
        const u64 entry = thread_ < window ? look_at_completion() : 0;
        if (sent) {
            copy_to_ring(at<Command>(queue_.sq), queue_.depth, sq_tail_, shared_.staged, sent);
            // Commands and PRP lists before the doorbell. Every thread fences, since a fence
            // promises nothing about another thread's writes.
            TUTTI_THREADFENCE_SYSTEM;
        }
        if (thread_ < window && !is_new(entry)) note_gap(window);
        TUTTI_SYNC_THREADS;

        const uint32_t done = shared_.first_gap;
        advance(sent, done);
        if (thread_ < done) retire(entry);
        first_free_ = wrap(first_free_ + sent, ids_);
        next_free_ = wrap(next_free_ + done, ids_);
        TUTTI_SYNC_THREADS;
        return true;
    }

    TUTTI_DEVICE TUTTI_FORCEINLINE io_request request_at(uint32_t index) const {
        io_request request = at<io_request>(launch_.requests)[index];
        request.offset += launch_.shift;
        return request;
    }

    TUTTI_DEVICE TUTTI_FORCEINLINE void take_request() {
        for (;; position_ += TUTTI_BLOCK_DIM_X) {
            if (passes_left_ && position_ >= length_) {
                passes_left_ -= smaller(passes_left_, position_ / length_);
                position_ %= length_;
            }
            index_ = passes_left_ ? first_ + position_ : nobody;
            if (index_ == nobody) return;
            request_ = request_at(index_);
            if (drive_of(launch_, request_) != drive_) continue;
            if (is_sound(launch_, queue_, request_)) break;
            settle(index_, nobody, IO_REFUSED);
        }
        position_ += TUTTI_BLOCK_DIM_X;
    }

    TUTTI_DEVICE TUTTI_FORCEINLINE void stage(uint32_t room) {
        const uint32_t ticket = TUTTI_ATOMIC_ADD(&shared_.claims, 1u);
        if (ticket >= room) return;
        const uint32_t id = shared_.free_ids[wrap(first_free_ + ticket, ids_)];
        const u64 pages = (launch_.buffer_size + IO_MAP_PAGE - 1) / IO_MAP_PAGE;
        const BusView buffer{at<u64>(launch_.buffer_pages) + drive_ * pages};
        shared_.staged[ticket] = make_command(launch_, queue_, request_, id, buffer);
        shared_.owner[id] = index_;
        shared_.sent_at[id] = TUTTI_CLOCK64;
        had_turn_ = true;
        take_request();
    }

    // Dwords 2 and 3 in one access, so that the phase vouches for the rest.
    TUTTI_DEVICE TUTTI_FORCEINLINE u64 look_at_completion() const {
        return tutti::poll(&at<Quad>(queue_.cq)[wrap(cq_head_ + thread_, queue_.depth)].high);
    }

    TUTTI_DEVICE TUTTI_FORCEINLINE bool is_new(u64 entry) const {
        const uint32_t lap = cq_laps_ + (cq_head_ + thread_ >= queue_.depth);
        return (entry >> 48 & 1) != (lap & 1);
    }

    // An atomic minimum. Every failed swap means that the value fell, so the loop is finite.
    TUTTI_DEVICE TUTTI_FORCEINLINE void note_gap(uint32_t seen) {
        while (thread_ < seen) {
            const uint32_t before = TUTTI_ATOMIC_CAS(&shared_.first_gap, seen, thread_);
            if (before == seen) return;
            seen = before;
        }
    }

    TUTTI_DEVICE TUTTI_FORCEINLINE void advance(uint32_t sent, uint32_t done) {
        sq_tail_ = wrap(sq_tail_ + sent, queue_.depth);
        cq_laps_ += cq_head_ + done >= queue_.depth;
        cq_head_ = wrap(cq_head_ + done, queue_.depth);
        in_flight_ += sent - done;
        completed_ += done;
        if (thread_ != 0) return;
        shared_.claims = 0;
        // The barrier before this came after every thread's fence, and after its look.
        if (sent) tutti::write_register(at<uint32_t>(queue_.sq_doorbell), sq_tail_);
        if (done) tutti::write_register(at<uint32_t>(queue_.cq_doorbell), cq_head_);
        if (sent || done)
            patience_.renew();
        else if (!patience_.wait())
            time_out();
    }

    TUTTI_DEVICE TUTTI_FORCEINLINE void retire(u64 entry) {
        const uint32_t qid = entry >> 16 & 0xffff, id = entry >> 32 & 0xffff;
        const uint32_t index =
            qid == queue_.qid && id < ids_ ? tutti::load(&shared_.owner[id]) : nobody;
        // The swap lets only one of two completions of the same command through.
        if (index == nobody || TUTTI_ATOMIC_CAS(&shared_.owner[id], index, nobody) != index) {
            if (TUTTI_ATOMIC_CAS(&shared_.fault, 0u, static_cast<uint32_t>(IO_STRAY)) == 0)
                progress_.at_fault = {{}, nobody, id, qid, in_flight_};
            return;
        }
        shared_.free_ids[wrap(next_free_ + thread_, ids_)] = id;
        settle(index, id, static_cast<uint32_t>(entry >> 49));
        if (launch_.latencies) {
            const long long ticks = static_cast<long long>(TUTTI_CLOCK64) - shared_.sent_at[id];
            TUTTI_ATOMIC_ADD(at<u64>(launch_.latencies) + latency_bin(ticks > 0 ? ticks : 0), 1ull);
        }
    }

    TUTTI_DEVICE TUTTI_FORCEINLINE void set_result(uint32_t index, uint32_t result) {
        tutti::store(at<uint32_t>(launch_.results) + index, result);
    }

    TUTTI_DEVICE TUTTI_FORCEINLINE void settle(uint32_t index, uint32_t id, uint32_t result) {
        set_result(index, result);
        failed_ |= result != 0;
        if (result && TUTTI_ATOMIC_ADD(reinterpret_cast<u64 *>(&progress_.failed), 1ull) == 0)
            progress_.first_failure = {request_at(index), index, id, result, in_flight_};
    }

    // Names the command that has waited longest.
    TUTTI_DEVICE TUTTI_FORCEINLINE void time_out() {
        uint32_t oldest = nobody;
        for (uint32_t id = 0; id < ids_; id++)
            if (shared_.owner[id] != nobody &&
                (oldest == nobody || shared_.sent_at[id] < shared_.sent_at[oldest]))
                oldest = id;
        const uint32_t index = shared_.owner[oldest];
        progress_.at_fault = {request_at(index), index, oldest, IO_UNANSWERED, in_flight_};
        shared_.fault = IO_TIMED_OUT;
    }

    // The drive may still act on what is in flight, so this queue and its ids are never used again.
    TUTTI_DEVICE TUTTI_FORCEINLINE void abandon() {
        for (passes_left_ = smaller(passes_left_, 1u); index_ != nobody; take_request())
            set_result(index_, IO_NOT_SENT);
        TUTTI_SYNC_THREADS;
        for (uint32_t id = thread_; id < ids_; id += TUTTI_BLOCK_DIM_X)
            if (shared_.owner[id] != nobody) set_result(shared_.owner[id], IO_UNANSWERED);
    }

    const io_launch &launch_;
    Shared &shared_;
    const io_queue queue_;
    io_progress &progress_;
    const uint32_t thread_, drive_, ids_;
    uint32_t sq_tail_, cq_head_, cq_laps_;
    uint32_t in_flight_ = 0, first_free_ = 0, next_free_ = 0;
    u64 completed_;
    Patience patience_;  // thread 0's
    // This thread's walk over the batch, and the request that it holds.
    uint32_t first_, length_, position_, passes_left_;
    uint32_t index_ = nobody;
    io_request request_ = {};
    bool had_turn_ = false, failed_ = false;
};
