// Shows a parser only the plugins and fields of its own version, out of the newer library that it runs over.
#pragma once

#include <NvInfer.h>

#include <string>
#include <vector>

namespace stock {

inline bool listed(const std::string& names, const std::string& name) {
    return names.find(" " + name + " ") != std::string::npos;
}

inline nvinfer1::IPluginCreator* creator(const char* name, const char* version, const char* space) {
    return listed(STOCK_PLUGINS, name) ? getPluginRegistry()->getPluginCreator(name, version, space) : nullptr;
}

// The answer holds until the next call.
inline const nvinfer1::PluginFieldCollection* fields(nvinfer1::IPluginCreator& creator) {
    static std::vector<nvinfer1::PluginField> kept;
    static nvinfer1::PluginFieldCollection collection;
    const nvinfer1::PluginFieldCollection* all = creator.getFieldNames();
    kept.clear();
    for (int index = 0; index < all->nbFields; ++index) {
        if (!listed(LATER_FIELDS, all->fields[index].name)) kept.push_back(all->fields[index]);
    }
    collection = {static_cast<int>(kept.size()), kept.data()};
    return &collection;
}

}  // namespace stock
