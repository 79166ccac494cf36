#include "sim/snippet.h"

#include <algorithm>
#include <numeric>

#include "ptx/reader.h"

namespace tw::sim {
namespace {

// On one line, so that a snippet's line numbers are its own.
constexpr const char* kPreamble =
    ".version 8.4 .target sm_90a .address_size 64 .extern .shared .align 1024 .b8 memory[];"
    ".entry test(.param .u64 in, .param .u64 out, .param .align 64 .b8 map[128]) {"
    ".reg .pred %p<4>, %first; .reg .b16 %h<4>; .reg .b32 %r<32>, %t, %rank, %smem, %my;"
    ".reg .b64 %rd<8>, %in, %out, %my_in, %my_out, %map;"
    "mov.u32 %t, %tid.x; mov.u32 %rank, %cluster_ctarank; setp.eq.u32 %first, %t, 0;"
    "ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; mov.b64 %map, map; cvta.param.u64 %map, %map;"
    "mad.wide.u32 %my_in, %t, 4, %in; mad.wide.u32 %my_out, %t, 4, %out;"
    "mov.u32 %smem, memory; mad.lo.u32 %my, %t, 4, %smem;";

}  // namespace

Snippet::Snippet() {
  std::iota(in.begin(), in.end(), 0);
  launch.buffers = {{"in", in.data(), sizeof in}, {"out", out.data(), sizeof out, true}};
}

Result Snippet::run(const std::string& body) {
  const Program program(ptx::read_module(kPreamble + body + "\n}", "test.ptx"));
  const EncodedTensorMap encoded = encode_tensor_map(map);
  const void* const addresses[] = {in.data(), out.data()};
  const void* const arguments[] = {&addresses[0], &addresses[1], &encoded};
  launch.parameters = program.pack_parameters(arguments);
  return program.run(launch);
}

std::string Snippet::hazards(const std::string& body) {
  const size_t mark = body.find("// here");
  const auto marked = mark == std::string::npos ? 0 : 1 + std::ranges::count(body.substr(0, mark), '\n');
  std::vector<std::string> found;
  for (const Hazard& hazard : run(body).hazards)
    found.push_back(std::string(name_of(hazard.kind)) + (hazard.line == marked ? " here" : ""));
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  std::string text;
  for (const std::string& each : found) text += (text.empty() ? "" : ", ") + each;
  return text;
}

std::vector<uint32_t> Snippet::results(const std::string& body) {
  for (const Hazard& hazard : run(body + "\nst.global.b32 [%my_out], %r0;").hazards)
    ADD_FAILURE() << to_string(hazard);
  return {out.begin(), out.begin() + launch.block[0]};
}

std::string with(std::string text, const std::string& part, const std::string& replacement) {
  return text.replace(text.find(part), part.size(), replacement);
}

std::string await(const std::string& barrier, int parity) {
  return "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [" + barrier + "], " +
         std::to_string(parity) + "; @!done bra again; }";
}

}  // namespace tw::sim
