// Runs a model of one float input and one float output in ONNX Runtime, with narrowcast as a provider.
//
//   session libnarrowcast_ort.so model.onnx

#include <cmath>
#include <iostream>
#include <string>
#include <vector>

#include <onnxruntime_cxx_api.h>

int main(int argc, char** argv) try {
    if (argc != 3) {
        std::cerr << "usage: session PLUGIN MODEL\n";
        return 2;
    }
    Ort::Env env;
    env.RegisterExecutionProviderLibrary("narrowcast", argv[1]);
    Ort::SessionOptions options;
    for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
        if (device.EpName() == std::string("NarrowcastExecutionProvider")) {
            options.AppendExecutionProvider_V2(env, {device}, Ort::KeyValuePairs());
        }
    }
    // At this level the provider names each node that it takes.
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
    {
        Ort::Session session(env, argv[2], options);
        std::vector<float> x = {1, NAN, 2};
        const int64_t shape[] = {3};
        const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
        const auto input = Ort::Value::CreateTensor(memory, x.data(), x.size(), shape, 1);
        const char *input_name = "x", *output_name = "y";
        const auto outputs = session.Run(Ort::RunOptions(), &input_name, &input, 1, &output_name, 1);
        std::cout << "y = " << *outputs[0].GetTensorData<float>() << "\n";
    }
    // Only after the last session that uses it.
    env.UnregisterExecutionProviderLibrary("narrowcast");
} catch (const Ort::Exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
}
