#pragma once

// What `inspect` reports: a kernel's loops, and what runs in and between them.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ptx/module.h"

namespace tw::ptx {

// How the addresses of loads, stores and copies are formed.
struct Addressing {
  int accesses = 0;
  int folded = 0;  // Those that are another's address plus a constant, and so cost no register of their own.
  int arithmetic = 0;  // Instructions whose results go into an address.
  // By opcode, the lines that mix a constant into an address too early for it to fold.
  std::map<std::string, std::vector<int>> buried;
};

// A loop without the loops inside it, or the code between two outermost loops.
struct Region {
  std::string name;  // "before loop 1", "loop 1", "loop 1.2", "after loop 1"; "body" if there is no loop.
  int depth = 0;     // 0 outside every loop.
  int first_line = 0;
  int last_line = 0;
  int instructions = 0;
  std::map<std::string, int> mix;  // By kind of instruction, such as "ld.shared.v4" or "mma".
  Addressing addressing;
};

// What only ptxas knows.
struct Resources {
  int registers = 0;
  int spill_store_bytes = 0;
  int spill_load_bytes = 0;
};

struct Analysis {
  std::string kernel;
  std::string target;
  int instructions = 0;
  int64_t shared_bytes = 0;  // Static.
  std::string pipeline;      // "cp.async", "mbarrier", or "none" without asynchronous copies.
  int pipeline_depth = 0;    // Stages, or 0 if the code does not show them.
  std::vector<Region> regions;
  std::optional<Resources> resources;  // For the caller to fill in.
};

Analysis analyze(const Module& module, const Kernel& kernel);

// "cp.async, 4 stages"
std::string describe_pipeline(const Analysis& analysis);

// The report, in lines.
std::string to_string(const Analysis& analysis);

}  // namespace tw::ptx
