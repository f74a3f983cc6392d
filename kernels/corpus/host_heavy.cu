// Most of its time is the host compiler's: the standard library around one small kernel.
#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <string>
#include <vector>

__global__ void weigh(float *scores, const int *counts, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        scores[i] = logf(1.0f + counts[i]);
}

std::string rank_words(const std::string &text, float *scores, int *counts)
{
    std::map<std::string, int> seen;
    const std::regex word("[A-Za-z]+");
    for (std::sregex_iterator at(text.begin(), text.end(), word), end; at != end; ++at)
        seen[at->str()]++;

    std::vector<std::pair<int, std::string>> ranked;
    for (const auto &entry : seen)
        ranked.emplace_back(entry.second, entry.first);
    std::shuffle(ranked.begin(), ranked.end(), std::mt19937(7));
    std::stable_sort(ranked.begin(), ranked.end(), std::greater<>());

    std::ostringstream out;
    for (size_t i = 0; i < ranked.size(); i++) {
        counts[i] = ranked[i].first;
        out << ranked[i].second << ' ';
    }
    weigh<<<(ranked.size() + 255) / 256, 256>>>(scores, counts, int(ranked.size()));
    return out.str();
}
