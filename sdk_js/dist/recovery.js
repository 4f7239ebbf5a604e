/** Restarts ICE when a call's path breaks or the network changes. */
import { AntiphonError } from "./errors.js";
import { onNetworkChange } from "./network.js";
import { abortable, ignore, sleep } from "./wait.js";
const RETRY_MS = 3000;
/** By then the server has closed the session of a silent peer. */
const GIVE_UP_MS = 20_000;
/** A restart that works takes far less. The server's end of the connection may be gone. */
const RESUME_AFTER_MS = 2000;
export function keepConnected(host, peer, secret) {
    const { api, signal } = host;
    const { connection } = peer;
    const isUp = () => connection.connectionState === "connected";
    let giveUp;
    let recovering = false;
    async function restart() {
        if (!host.sessionId || host.replaced())
            return;
        connection.restartIce();
        const { sdp } = await peer.offer();
        const reply = await abortable(api.restartIce(secret, host.sessionId, sdp), signal);
        await peer.accept(reply.transport);
    }
    async function recover() {
        if (recovering)
            return;
        recovering = true;
        do {
            await restart().catch((error) => {
                // A refusal means that the session is over. Anything else may pass.
                const refused = error instanceof AntiphonError && (error.status ?? 500) < 500;
                if (refused && !isUp())
                    host.lost();
            });
            await sleep(RETRY_MS, signal);
        } while (!isUp());
        recovering = false;
    }
    connection.onconnectionstatechange = () => {
        if (isUp()) {
            clearTimeout(giveUp);
            giveUp = undefined;
            host.reconnecting(false);
        }
        else if (connection.connectionState !== "connecting") {
            giveUp ??= setTimeout(() => host.lost(), host.resumable() ? RESUME_AFTER_MS : GIVE_UP_MS);
            recover().catch(ignore);
            host.reconnecting(true);
        }
    };
    peer.channel.onclose = () => host.lost();
    onNetworkChange(() => recover().catch(ignore), signal);
    signal.addEventListener("abort", () => clearTimeout(giveUp));
}
