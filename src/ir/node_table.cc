#include "ir/node_table.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "ir/instruction.h"

namespace tw::ir {
namespace {

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 29);
}

uint64_t mix(uint64_t hash, std::string_view text) {
  for (const char c : text) hash = mix(hash, c);
  return hash;
}

uint64_t hash_of(const Node& node) {
  uint64_t hash = mix(mix(mix(1, static_cast<int>(node.op)), static_cast<int>(node.type)), node.value);
  for (const Expr& operand : node.operands) hash = mix(hash, operand->hash);
  if (node.instruction != nullptr) hash = mix(hash, node.instruction->name);
  if (node.array) hash = mix(hash, node.array->serial);
  return mix(hash, node.name);
}

bool same(const Node& a, const Node& b) {
  return a.op == b.op && a.type == b.type && a.value == b.value && a.operands == b.operands &&
         a.instruction == b.instruction && a.facts == b.facts && a.depth == b.depth && a.name == b.name &&
         (a.array == b.array || *a.array == *b.array);
}

struct Entry;

// The table is in parts, so that threads seldom wait for each other.
struct Shard {
  std::mutex mutex;
  std::unordered_multimap<uint64_t, Entry*> entries;
};

Shard& shard_of(uint64_t hash) {
  static auto& shards = *new std::array<Shard, 64>;  // Never destroyed, as static Exprs may outlive it.
  return shards[hash >> 58];
}

// A node that leaves the table as it dies. Its operands are released after that, outside the lock.
struct Entry : Node, std::enable_shared_from_this<Entry> {
  explicit Entry(Node&& node) : Node(std::move(node)) {}
  ~Entry() {
    Shard& shard = shard_of(hash);
    const std::lock_guard lock(shard.mutex);
    const auto [first, last] = shard.entries.equal_range(hash);
    const auto mine = std::find_if(first, last, [&](const auto& entry) { return entry.second == this; });
    if (mine != last) shard.entries.erase(mine);
  }
};

}  // namespace

Expr intern_node(Node node) {
  for (const Expr& operand : node.operands) {
    node.depth = std::max(node.depth, operand->depth);
    node.pinned |= operand->pinned;
    node.reads |= operand->reads;
  }
  node.hash = hash_of(node);
  Shard& shard = shard_of(node.hash);
  std::shared_ptr<Entry> entry;  // Outlives the lock, which its destructor takes.
  const std::lock_guard lock(shard.mutex);
  for (auto [it, last] = shard.entries.equal_range(node.hash); it != last; ++it) {
    if (same(*it->second, node)) entry = it->second->weak_from_this().lock();  // Null if it is dying.
    if (entry) return Expr(std::move(entry));
  }
  entry = std::make_shared<Entry>(std::move(node));
  shard.entries.emplace(entry->hash, entry.get());
  return Expr(std::move(entry));
}

}  // namespace tw::ir
