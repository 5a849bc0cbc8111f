#include "agent/targets/aws/batch_client.hpp"

#include "agent/targets/aws/paging.hpp"
#include "agent/targets/http/loose_json.hpp"

namespace sfit {

Json BatchClient::call(const std::string& action, const Json& body) {
    const HttpRequest request{"POST", "/v1/" + action, {}, {{"content-type", "application/json"}}, json_text(body)};
    Json answer = parse_loosely(client_.send(request).body);
    if (!answer.is_object()) throw NoAnswer("batch did not answer with JSON");
    return answer;
}

Json BatchClient::list(const std::string& action, Json body, const char* items) {
    Json all = Json::array();
    Paging paging("batch", longest_request);
    while (true) {
        const Json page = call(action, body);
        for (const Json& item : member(page, items)) all.push_back(item);
        // A page may be empty and yet not be the last.
        const std::string token = text_at(page, "nextToken");
        if (token.empty()) return all;
        body["nextToken"] = paging.next(token);
    }
}

} // namespace sfit
