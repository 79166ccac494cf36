#include "runtime/graph.h"

#include "runtime/driver.h"

namespace tw {
namespace {

OwnedHandle capture(Stream stream, const std::function<void()>& work) {
  const cu::Driver& api = cu::driver();
  cu::Handle graph = nullptr;
  TW_CU(cuStreamBeginCapture, stream, cu::kCaptureThreadLocal);
  try {
    work();
  } catch (...) {
    if (api.cuStreamEndCapture(stream, &graph) == cu::kSuccess) api.cuGraphDestroy(graph);
    throw;
  }
  TW_CU(cuStreamEndCapture, stream, &graph);
  return {graph, api.cuGraphDestroy};
}

OwnedHandle instantiate(const OwnedHandle& graph) {
  cu::Handle executable = nullptr;
  TW_CU(cuGraphInstantiateWithFlags, &executable, graph.get(), 0);
  return {executable, cu::driver().cuGraphExecDestroy};
}

}  // namespace

OwnedHandle make_stream() {
  cu::Handle stream = nullptr;
  TW_CU(cuStreamCreate, &stream, cu::kStreamNonBlocking);
  return {stream, cu::driver().cuStreamDestroy};
}

OwnedHandle record_event(Stream stream) {
  cu::Handle handle = nullptr;
  TW_CU(cuEventCreate, &handle, 0);
  OwnedHandle event(handle, cu::driver().cuEventDestroy);
  TW_CU(cuEventRecord, handle, stream);
  return event;
}

double milliseconds_between(const OwnedHandle& first, const OwnedHandle& second) {
  float milliseconds = 0;
  TW_CU(cuEventElapsedTime, &milliseconds, first.get(), second.get());
  return milliseconds;
}

Graph::Graph(Stream stream, const std::function<void()>& work)
    : executable_(instantiate(capture(stream, work))) {
  TW_CU(cuGraphUpload, executable_.get(), stream);  // Or its first launch would be slow.
}

void Graph::launch(Stream stream) const { TW_CU(cuGraphLaunch, executable_.get(), stream); }

}  // namespace tw
