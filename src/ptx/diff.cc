#include "ptx/diff.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <span>

namespace tw::ptx {
namespace {

constexpr size_t kLinesShown = 4;

// A region as it was and as it is. A side that lacks it has an empty one of the same name.
struct Pair {
  Region before;
  Region after;
};

std::vector<Pair> pair_by_name(const Analysis& before, const Analysis& after) {
  std::vector<Pair> pairs;
  std::map<std::string, size_t> index;
  const auto pair_of = [&](const Region& region) -> Pair& {
    const auto [found, added] = index.try_emplace(region.name, pairs.size());
    if (added) pairs.push_back({{.name = region.name}, {.name = region.name}});
    return pairs[found->second];
  };
  for (const Region& region : after.regions) pair_of(region).after = region;
  for (const Region& region : before.regions) pair_of(region).before = region;
  return pairs;
}

std::string loop_numbers(const Analysis& analysis) {
  std::string text;
  for (const Region& region : analysis.regions) {
    if (region.depth > 0)
      text.append(text.empty() ? "" : ", ").append(region.name, region.name.find(' ') + 1);
  }
  return text.empty() ? "none" : text;
}

// "after loop 1 (new lines 976-1250)"
std::string place(const Region& region) {
  const char* preposition = region.depth > 0 ? "in " : region.name == "body" ? "in the " : "";
  return fmt::format("{}{} (new lines {}-{})", preposition, region.name, region.first_line, region.last_line);
}

// The opcode that most outdoes `better` in burying constants in `worse`, with its lines in the `side` file.
std::string buried_constants(const Addressing& worse, const Addressing& better, std::string_view side) {
  std::string text;
  size_t most = 0;
  for (const auto& [opcode, lines] : worse.buried) {
    const size_t fewer = better.buried.contains(opcode) ? better.buried.at(opcode).size() : 0;
    if (lines.size() <= fewer + most) continue;
    most = lines.size() - fewer;
    const std::span shown(lines.data(), std::min(lines.size(), kLinesShown));
    text = fmt::format(" The {} kernel mixes constants in with {} `{}` (line{} {}{}); the other has {}.",
                       side, lines.size(), opcode, lines.size() == 1 ? "" : "s", fmt::join(shown, ", "),
                       lines.size() > kLinesShown ? ", ..." : "", fewer);
  }
  return text;
}

// How many accesses stopped folding, or minus how many began to. Accesses that came or went do not count.
int folds_lost(const Pair& pair) {
  const Addressing& before = pair.before.addressing;
  const Addressing& after = pair.after.addressing;
  const int fewer_folded = before.folded - after.folded;
  const int more_bases = (after.accesses - after.folded) - (before.accesses - before.folded);
  if (fewer_folded > 0 && more_bases > 0) return std::min(fewer_folded, more_bases);
  if (fewer_folded < 0 && more_bases < 0) return std::max(fewer_folded, more_bases);
  return 0;
}

void explain_addressing(const Pair& pair, std::vector<std::string>& findings) {
  const Addressing& before = pair.before.addressing;
  const Addressing& after = pair.after.addressing;
  if (before.accesses == 0 || after.accesses == 0) return;
  const std::string arithmetic =
      fmt::format("from {} to {} instructions", before.arithmetic, after.arithmetic);
  const auto [least, most] = std::minmax(before.arithmetic, after.arithmetic);
  if (const int lost = folds_lost(pair); std::abs(lost) > 1) {  // One alone is left to the table.
    findings.push_back(fmt::format(
        "Constant offsets {} into addresses {}: {} of {} addresses are another plus a constant, where {} of "
        "{} "
        "were. Address arithmetic there went {}.{}",
        lost > 0 ? "stopped folding" : "now fold", place(pair.after), after.folded, after.accesses,
        before.folded, before.accesses, arithmetic,
        lost > 0 ? buried_constants(after, before, "new") : buried_constants(before, after, "old")));
  } else if (pair.after.depth > 0 && most - least > std::max(2, most / 4)) {
    findings.push_back(fmt::format("Address arithmetic {} {} {}.",
                                   after.arithmetic == most ? "grew" : "shrank", place(pair.after),
                                   arithmetic));
  }
}

std::vector<std::string> explain(const Analysis& before, const Analysis& after, std::vector<Pair> pairs) {
  std::vector<std::string> findings;
  if (before.target != after.target) {
    findings.push_back(fmt::format("The target was {} and is {}.", before.target, after.target));
  }
  if (loop_numbers(before) != loop_numbers(after)) {
    findings.push_back(fmt::format("The loops were {} and are {}. Regions are compared by name.",
                                   loop_numbers(before), loop_numbers(after)));
  }
  if (describe_pipeline(before) != describe_pipeline(after)) {
    findings.push_back(
        fmt::format("The pipeline was {}; it is {}.", describe_pipeline(before), describe_pipeline(after)));
  }
  std::ranges::stable_sort(pairs, std::greater(),
                           [](const Pair& pair) { return std::abs(folds_lost(pair)); });
  for (const Pair& pair : pairs) explain_addressing(pair, findings);
  if (before.resources && after.resources) {
    const int was = before.resources->spill_store_bytes;
    const int is = after.resources->spill_store_bytes;
    if (was != is)
      findings.push_back(fmt::format("ptxas spills {} B of registers, where it spilled {} B.", is, was));
  }
  return findings;
}

std::vector<Change> count_changes(const Analysis& before, const Analysis& after,
                                  const std::vector<Pair>& pairs) {
  std::vector<Change> changes = {{"", "instructions", before.instructions, after.instructions},
                                 {"", "static shared bytes", before.shared_bytes, after.shared_bytes},
                                 {"", "pipeline depth", before.pipeline_depth, after.pipeline_depth}};
  if (before.resources && after.resources) {
    const Resources& was = *before.resources;
    const Resources& is = *after.resources;
    changes.push_back({"", "registers", was.registers, is.registers});
    changes.push_back({"", "spill store bytes", was.spill_store_bytes, is.spill_store_bytes});
    changes.push_back({"", "spill load bytes", was.spill_load_bytes, is.spill_load_bytes});
  }
  for (const auto& [was, is] : pairs) {
    changes.push_back({is.name, "instructions", was.instructions, is.instructions});
    changes.push_back({is.name, "address instructions", was.addressing.arithmetic, is.addressing.arithmetic});
    changes.push_back({is.name, "folded accesses", was.addressing.folded, is.addressing.folded});
    std::map<std::string, std::pair<int, int>> mix;
    for (const auto& [kind, count] : was.mix) mix[kind].first = count;
    for (const auto& [kind, count] : is.mix) mix[kind].second = count;
    for (const auto& [kind, counts] : mix) changes.push_back({is.name, kind, counts.first, counts.second});
  }
  std::erase_if(changes, [](const Change& change) { return change.before == change.after; });
  return changes;
}

}  // namespace

Diff diff(const Analysis& before, const Analysis& after) {
  const std::vector<Pair> pairs = pair_by_name(before, after);
  return {.findings = explain(before, after, pairs), .changes = count_changes(before, after, pairs)};
}

std::string to_string(const Diff& diff) {
  if (diff.empty()) return "No difference in loops, instruction mix, addressing, pipeline or resources.\n";
  std::string text;
  for (const std::string& finding : diff.findings) text += finding + "\n\n";
  const std::string* region = nullptr;
  for (const Change& change : diff.changes) {
    if (!region || *region != change.region) {
      region = &change.region;
      text += fmt::format("{:<32}{:>8}{:>8}\n", region->empty() ? "kernel" : *region, "old", "new");
    }
    text += fmt::format("  {:<30}{:>8}{:>8}{:>+8}\n", change.what, change.before, change.after,
                        change.after - change.before);
  }
  return text;
}

}  // namespace tw::ptx
