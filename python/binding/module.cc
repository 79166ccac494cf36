// tilewright._core: the runtime, for the package's own use. Its signatures are in _core.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>

#include "binding/direct.h"
#include "binding/formula.h"
#include "binding/product.h"
#include "binding/simulate.h"
#include "measure/tuner.h"
#include "runtime/compile.h"
#include "runtime/dispatch.h"
#include "runtime/gpu.h"
#include "search/choose.h"
#include "search/cost.h"

namespace nb = nanobind;

namespace tw::python {
namespace {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Ordinal = std::optional<int>;  // Of the GPU that holds the arrays; nothing for the host.
using ArrayFields =
    std::tuple<std::string, std::vector<int64_t>, std::vector<int64_t>, Address, Ordinal, bool>;

// All that a call asks for.
struct Request : Call {
  std::string schedule;
  int sm_limit;
  Ordinal ordinal;

  Choices choices() const { return {schedule, sm_limit}; }
  Device& device() const { return ordinal ? gpu(*ordinal) : open_device(); }
};

// `arrays` go by slot, and a scalar is missing. Groups divide K if the right operand is a single matrix.
Request make_request(const ParsedFormula& parsed, const std::vector<std::optional<ArrayFields>>& arrays,
                     int64_t groups, const std::string& precision, bool is_static, bool batch_invariant,
                     const std::string& schedule, int sm_limit) {
  const bool along_k = groups > 0 && std::get<1>(arrays[1].value()).size() == 2;
  Call call{{.formula = parsed.formula,
             .precision = parse_precision(precision),
             .groups = along_k ? 0 : groups,
             .groups_along_k = along_k,
             .is_static = is_static,
             .batch_invariant = batch_invariant}};
  std::vector<CallArray> given(arrays.size(), {.number = 0});
  for (size_t slot = 0; slot < arrays.size(); ++slot) {
    if (!arrays[slot]) continue;
    const auto& [type, shape, strides, address, ordinal, is_conjugate] = *arrays[slot];
    given[slot] = {parse_dtype(type), shape, strides, address, is_conjugate};
  }
  broadcast(call, given, Batches::kIntoRows);
  validate(call.problem);
  return {std::move(call), schedule, sm_limit, std::get<Ordinal>(arrays[0].value())};
}

std::string emit(const Request& request, bool as_cuda, const std::optional<std::string>& arch) {
  const Plan plan = arch ? plan_for(parse_target(*arch), request.problem, request.choices())
                         : plan_for(request.device(), request.problem, request.choices());
  return compile_to_text(plan, as_cuda ? Emit::kCuda : Emit::kPtx);
}

std::tuple<std::string, double, double> tune_request(const Request& request, const std::string& file,
                                                     nb::handle progress) {
  const auto report = [&](std::string_view phase, int done, int total) {
    const nb::gil_scoped_acquire acquire;
    progress(std::string(phase), done, total);  // Running Python also lets Ctrl-C through.
  };
  const Tuned tuned = tune(request.device(), request.problem,
                           {.sm_limit = request.sm_limit, .file = file, .progress = report});
  return {tuned.best.schedule, tuned.best.us, tuned.untuned.us};
}

int warm_up_request(const Request& request) {
  return warm_up(request.device(), request.problem, 1, std::max<int64_t>(request.problem.m, 1),
                 request.choices());
}

// Of the best shared kernel, which is the quicker to find.
double predicted_us(const Request& request) {
  const Target& target = request.device().target();
  const Schedule schedule = choose_shared_schedule(request.problem, target);
  const Draft draft = make_draft(request.problem, schedule, target);
  if (!draft.refusal.empty()) throw UserError("{}", draft.refusal);
  double us = predict_us(request.problem, schedule, target, draft);
  for (const CallAxis& loop : request.loops) us *= static_cast<double>(loop.extent);
  return us;
}

Product make_product(const Request& request, std::vector<int> sources) {
  return {request.device(), !request.ordinal, request, request.choices(), std::move(sources)};
}

// A float is a scalar, and an int an address.
void launch(const Product& product, const nb::list& values, Address workspace, uintptr_t stream) {
  std::vector<uint64_t> bits;
  for (const nb::handle value : values) {
    bits.push_back(PyFloat_Check(value.ptr()) ? std::bit_cast<uint64_t>(nb::cast<double>(value))
                                              : nb::cast<uint64_t>(value));
  }
  const nb::gil_scoped_release release;
  product.launch(bits, workspace, reinterpret_cast<Stream>(stream));
}

void translate_error(const std::exception_ptr& error, void*) {
  try {
    std::rethrow_exception(error);
  } catch (const DeviceError& e) {
    PyErr_SetString(PyExc_RuntimeError, e.what());
  } catch (const UserError& e) {
    PyErr_SetString(PyExc_ValueError, e.what());
  }
}

}  // namespace

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // The direct path's table outlives the interpreter on purpose.
  nb::register_exception_translator(translate_error);
  module.attr("VERSION") = TW_VERSION;
  bind_formula(module);
  nb::class_<Product>(module, "Product")
      .def_prop_ro("workspace_bytes", &Product::workspace_bytes)
      .def("launch", launch);
  nb::class_<Request>(module, "Request")
      .def("emit", emit, WithoutGil())
      .def("tune", tune_request, WithoutGil())
      .def("warm_up", warm_up_request, WithoutGil())
      .def(
          "start_compiling", [](const Request& r) { start_compiling(r.device(), r.problem, r.choices()); },
          WithoutGil())
      .def("predicted_us", predicted_us, WithoutGil())
      .def("prepare", make_product, WithoutGil())
      .def("is_simulated", [](const Request& r) { return r.device().is_simulator(); }, WithoutGil());
  module.def("make_request", make_request);
  module.def("load_tuning", load_tuning_file, WithoutGil());
  module.def("synchronize", [](int ordinal) { gpu(ordinal).synchronize(); }, WithoutGil());
  bind_direct(module);
  bind_simulator(module);
}

}  // namespace tw::python
