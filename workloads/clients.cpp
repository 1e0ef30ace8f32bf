#include "workloads/clients.hpp"

namespace moesim {

void describe(Fields& fields, Clients& clients) {
  constexpr Range kWait{1e-6, 1e7};
  fields.number({"timeout_s", "An attempt is given up if its reply is not complete by then"},
                clients.timeout_s, kWait);
  fields.number({"first_token_timeout_s", "Or if it has had no token by then"},
                clients.first_token_timeout_s, kWait);
  fields.integer({"retries", "Further attempts after a timeout or a full queue"}, clients.retries,
                 {0, 20});
  if (fields.present("backoff_s", clients.retries > 0)) {
    fields.check(clients.retries > 0, "backoff_s", "needs retries; add them, or remove it");
    fields.number(
        {"backoff_s", "The wait before the first retry, which doubles for each further one"},
        clients.backoff_s, {1e-6, 1e3});
  }
  fields.number({"cancel_share", "The share of requests that their users mean to cancel"},
                clients.cancel_share, kFraction);
  if (fields.present("cancel_after_s", clients.cancel_share > 0)) {
    fields.check(clients.cancel_share > 0, "cancel_after_s",
                 "needs cancel_share; add it, or remove this");
    fields.object({"cancel_after_s", "When they do, unless the reply is complete by then"},
                  clients.cancel_after_s, short_for("fixed"));
  }
}

}  // namespace moesim
